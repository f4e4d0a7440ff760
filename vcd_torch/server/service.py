"""What the server does with an index. Each call blocks, and any number of threads may make them."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from vcd_torch.api.index import Index
from vcd_torch.api.records import as_document
from vcd_torch.api.reporting import write_report
from vcd_torch.engine.pool import Pool
from vcd_torch.engine.tasks import Item, Task, Tools
from vcd_torch.engine.threads import computing_threads
from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.index.catalogue import Entry, Labels
from vcd_torch.index.store import Store
from vcd_torch.jobs.filters import MatchFilter
from vcd_torch.jobs.fingerprints import Extract
from vcd_torch.jobs.searching import Search
from vcd_torch.results import Matches, Problem, Video
from vcd_torch.sources.inputs import Input


class NothingStored(VcdError):
    """An answer without matches would read as "no copies"."""


class NoSuchVideo(VcdError):
    def __init__(self, video_id: str) -> None:
        super().__init__(f"the index has no video with the id {video_id!r}")


class SearchLatest(Task):
    """A query sees every change that was made before it came. Those that see the same snapshot share batches."""

    store: Store
    sound: bool

    def run_batch(self, items: Iterator[Item], tools: Tools) -> None:
        for snapshot, own in groupby(items, lambda _: self.store.snapshot()):
            if not (snapshot if self.sound else snapshot.pictures()[0]).videos:
                raise NothingStored("the index is empty; add videos to it first")
            Search(snapshot, None, self.sound).run_batch(own, tools)


class Service:
    def __init__(self, index: Index) -> None:
        """The index is created if need be."""
        self._index, self._store, engine = index, index.store, index._engine(create=True)
        self._store.snapshot()
        self._sound = engine.uses_sound
        self._searching = engine.pool(SearchLatest(self._store, self._sound))
        self._extracting = engine.pool(Extract(sound=self._sound))
        # One thread each bounds their memory, and keeps torch to one core.
        self._writing, self._reporting = (computing_threads(1, engine.method.device) for _ in range(2))
        self.threads = self._searching.threads

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with closing(self._index), self._writing, self._reporting, closing(self._extracting), closing(self._searching):
            pass

    def search(self, upload: Path, name: str, match_filter: MatchFilter) -> Matches:
        video, (matches, references) = self._run(self._searching, Input(name, str(upload)))
        result = Matches(sound=self._sound, references={one.id: one for one in references})
        result.matches, result.videos = match_filter.wanted(matches), result.references | {name: video}
        result.damaged = [Problem(name, video.damage)] if video.damage else []
        return result

    def as_document(self, result: Matches) -> dict[str, Any]:
        """That of `vcd search --json`, with the labels of the references that it names."""
        ids = sorted({match.ref_id for match in result})
        return as_document(result, summary=False) | {"labels": self._index.labels(ids) if ids else {}}

    def as_page(self, result: Matches) -> bytes:
        with tempfile.TemporaryDirectory(prefix="vcd-") as folder:
            self._reporting.submit(write_report, result, path := Path(folder, "page.html"), index=self._index).result()
            return path.read_bytes()

    def add(self, upload: Path, video_id: str, labels: Labels | None) -> dict[str, Any]:
        """The video and its labels are on the disk when this returns. Without labels, it keeps any that its id has."""
        video, fingerprint = self._run(self._extracting, Input(video_id, str(upload)))
        if video.is_image:
            raise UnreadableVideo("it is a still image, which can be searched with but not added")
        video, given = video._replace(location=""), {} if labels is None else {video_id: labels}
        self._writing.submit(self._store.add_entries, [(Entry(video, named=True), fingerprint)], given).result()
        return _record(video, self._index.labels([video_id]))

    def video(self, video_id: str) -> dict[str, Any]:
        with self._store.catalogue() as catalogue:
            if not (entry := catalogue.entry(video_id)):
                raise NoSuchVideo(video_id)
            return _record(entry.video, catalogue.labels([video_id]))

    def videos(self, offset: int, limit: int) -> dict[str, Any]:
        snapshot = self._store.snapshot()
        videos = snapshot.cached("by id", lambda: sorted(snapshot.videos))[offset : offset + limit]
        labels = self._index.labels(video.id for video in videos)
        return {"total": len(snapshot.videos), "videos": [_record(video, labels) for video in videos]}

    def count(self) -> int:
        with self._store.catalogue() as catalogue:
            return sum(shard.live for shard in catalogue.shards())

    def label(self, video_id: str, labels: Labels) -> dict[str, Any]:
        self.video(video_id)
        self._index.set_labels({video_id: labels})
        return self.video(video_id)

    def remove(self, video_id: str) -> None:
        """Unlike `Index.remove`, this never takes the id for a path."""
        self.video(video_id)
        self._writing.submit(self._store.remove, [video_id]).result()

    def _run(self, pool: Pool, source: Input) -> tuple[Video, Any]:
        if (result := pool.result_of(source)) is None:
            raise VcdError("the server has stopped")
        if result.video is None:
            raise UnreadableVideo(result.error)
        return result.video, result.value


def _record(video: Video, labels: dict[str, Labels]) -> dict[str, Any]:
    facts = {name: getattr(video, name) for name in ("id", "duration", "width", "height", "damage")}
    return facts | {"labels": labels.get(video.id, {})}
