"""Finds out which of the user's files are videos, and how long. Only decoding tells, so the answers are kept."""

import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.evaluation.cache_keys import digest, file_facts
from vcd_torch.files import whole_or_absent
from vcd_torch.results import Outcome, Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import View

_GLIMPSE = {"glimpse": View(1, 64)}


def survey(files: Sequence[Input], record: Path, engine: Engine, outcome: Outcome) -> list[Video]:
    """The readable ones, in order, with their absolute paths as ids. The others are noted in `outcome`."""
    known = {}
    with suppress(OSError, ValueError):
        known = json.loads(record.read_bytes())
    by_path = {file.location: Input.of_file(file.location, file.certain) for file in files}
    keys = {path: digest(file_facts(path)) for path in by_path}
    if new := [file for path, file in by_path.items() if keys[path] not in known]:
        for video, _ in engine.map("Reading", lambda chunks: deque(chunks, 0), new, _GLIMPSE, outcome):
            known[keys[video.id]] = video.duration, video.width, video.height
        with whole_or_absent(record) as partial:
            partial.write_text(json.dumps(known))
    if not (videos := [Video(path, *known[key]) for path, key in keys.items() if key in known]):
        raise nothing_readable(outcome)
    return videos
