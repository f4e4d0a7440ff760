"""A step for a Ray Data pipeline of your own."""

import os
import weakref
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Unpack

import pyarrow as pa

from vcd_torch.api.options import FiltersAndOptions, resolve_both
from vcd_torch.api.records import Rows, as_arrow, as_rows
from vcd_torch.engine.tasks import Result
from vcd_torch.engine.wire import shared_store
from vcd_torch.errors import VcdError
from vcd_torch.jobs.indexing import engine_for
from vcd_torch.jobs.searching import Search
from vcd_torch.results import Matches
from vcd_torch.sources.discovery import one_video
from vcd_torch.sources.inputs import PathLike
from vcd_torch.sources.urls import Url, is_url

__all__ = ["FindCopies"]

_COLUMNS = as_rows(Matches(), summary=False).columns | {"error": str, "damage": str}


class FindCopies:
    """For `Dataset.map_batches`: rows with a path, a URL or the bytes of a video in, and a row for each match out.

    >>> videos.map_batches(FindCopies, fn_constructor_args=["/shared/library"], batch_size=8)

    The columns are those of CSV output, and `error` and `damage`. A video that could not be read, or only in part,
    has at least one row that says so there. One that was read and copies nothing has no row.
    """

    def __init__(
        self,
        index: PathLike,
        column: str | None = None,
        id_column: str | None = None,
        **options: Unpack[FiltersAndOptions],
    ) -> None:
        """By default, videos come from the column `bytes`, `path` or `url`, and ids from `id`, `path` or `url`."""
        self._video_columns = [column] if column else ["bytes", "path", "url"]
        self._id_columns = [id_column] if id_column else ["id", "path", "url", *self._video_columns]
        self._match_filter, setup = resolve_both(FiltersAndOptions(workers=1) | options)
        if setup.runtime.ray:
            raise VcdError("FindCopies runs inside your own Ray pipeline, so it takes no option `ray`")
        store = shared_store(os.fspath(index))
        if not (snapshot := store.snapshot()).videos:
            raise VcdError(f"{store} is empty; add videos to it first")
        engine = engine_for(store, *setup)
        self._pool = engine.pool(Search.of(engine, snapshot, self._match_filter))
        weakref.finalize(self, self._pool.close)

    def __call__(self, batch: Any) -> pa.Table:
        """Takes Ray's NumPy, pandas and Arrow batches."""
        videos, ids = _cells(batch, self._video_columns, "column"), _cells(batch, self._id_columns, "id_column")
        if any(isinstance(name, bytes) for name in ids):
            raise VcdError("videos given as bytes need ids; name a column of them as `id_column`")
        ids = [str(Url(name) if is_url(name) else name) for name in map(str, ids)]
        started = list(map(self._start, videos, ids))
        rows = [row for name, done in zip(ids, started, strict=True) for row in self._rows(name, done.result())]
        return as_arrow(Rows(_COLUMNS, [list(map(row.get, _COLUMNS)) for row in rows]))

    def _start(self, video: Any, video_id: str) -> Future[Result]:
        try:
            return self._pool.submit([replace(one_video(video), id=video_id)])[0]
        except VcdError as error:
            refused: Future[Result] = Future()
            refused.set_result(Result(error=str(error)))
            return refused

    def _rows(self, video_id: str, result: Result) -> list[dict[str, Any]]:
        if result.video is None:
            return [{"query_id": video_id, "error": result.error}]
        wanted = self._match_filter.wanted_of(result.video, *result.value)
        columns, matches = as_rows(Matches(matches=wanted), summary=False)
        own = {"query_id": video_id, "damage": result.video.damage}
        return [dict(zip(columns, row, strict=True)) | own for row in matches] or ([own] if own["damage"] else [])


def _cells(batch: Any, wanted: list[str], option: str) -> list[Any]:
    names = batch.column_names if isinstance(batch, pa.Table) else list(batch)
    if (name := next((name for name in wanted if name in names), None)) is None:
        raise VcdError(f"the rows have no column {wanted[0]!r}, only {', '.join(names)}; name one as `{option}`")
    return batch[name].to_pylist() if isinstance(batch, pa.Table) else batch[name].tolist()
