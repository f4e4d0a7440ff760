"""What earlier runs have found out about the same videos, whether they were finished or interrupted.

Of two videos, the one that joined the collection later looks for the other. So a video is searched for only once, for
as long as it and its neighbours stay the same.
"""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from vcd_torch.engine.wire import convert, encode
from vcd_torch.jobs.journal import Journal
from vcd_torch.results import Video

JOURNAL_NAME = "dedup.checkpoint"
_MEMBERS = "members"


def identity(video: Video) -> str:
    """Changes with the video. Frames that were given in memory are never taken to be the same."""
    return encode([video.location, video.size, video.modified_ns, video.digest]) if video.size else uuid.uuid4().hex


class Earlier:
    def __init__(self, journal: Journal, videos: Mapping[str, Video]) -> None:
        """`videos` are those of this run, by the ids that results show."""
        self._journal, now = journal, {name: identity(video) for name, video in videos.items()}
        before = journal.kept.pop(_MEMBERS, {})
        same = {name: joined for name, (known, joined) in before.items() if now.get(name) == known}
        latest = max((joined for _, joined in before.values()), default=0) + 1
        self.joined: dict[str, int] = {name: same.get(name, latest) for name in now}
        """In which run each video joined the collection, counted from 1."""
        gone = before.keys() - same.keys()
        journal.kept = {key: entry for key, entry in journal.kept.items() if before and gone.isdisjoint(entry[0])}
        # It goes first, since a line that is torn off must not leave results whose videos are unknown.
        journal.kept = {_MEMBERS: {name: (now[name], self.joined[name]) for name in now}} | journal.kept

    def recall(self, kind: Any, *key: object) -> Any:
        entry = self._journal.kept.get(json.dumps(key))
        return entry and convert(entry[1], kind)

    def note(self, value: object, about: Iterable[str], *key: object) -> None:
        """The value holds for as long as the videos that it is `about` stay the same."""
        self._journal.write(json.dumps(key), (sorted(set(about)), value))
