"""The command that follows live streams."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from vcd_torch.api.index import Index
from vcd_torch.cli import options as o
from vcd_torch.cli.output import EXIT_SKIPPED
from vcd_torch.results.events import Event


def watch(
    streams: Annotated[
        list[str],
        typer.Argument(metavar="URL", help="Streams by HLS, RTSP, RTMP or UDP, or - for standard input."),
    ],
    folder: o.IndexFolder,
    setup: o.Setup,
    min_duration: Annotated[
        float, o.option("--min-duration", "SECONDS", "Announce a copy only once it has lasted so long.")
    ] = 0.0,
) -> None:
    """Follow live streams, and write a line of JSON whenever a copy of a video in an index begins or ends."""
    index = Index(folder, **setup.options())
    index.store.index_config()  # a wrong folder shows before torch is imported
    from vcd_torch.api.watcher import Watcher

    # A signal may interrupt this thread anywhere, so another one writes, up to the ends of the copies that are open.
    with Watcher(index, min_duration=min_duration) as watcher, ThreadPoolExecutor(1) as writer:
        try:
            lost = writer.submit(_write, watcher.follow(*streams)).result()
        finally:
            watcher.stop()
    if lost:
        raise typer.Exit(EXIT_SKIPPED)


def _write(events: Iterable[Event]) -> set[str]:
    """Returns the streams that were lost in the end."""
    lost: set[str] = set()
    for event in events:
        if event.event in ("lost", "gap"):
            (lost.add if event.event == "lost" else lost.discard)(event.stream)
        # Unlike other commands it ends with its reader, as nothing else would end it.
        print(json.dumps(event.as_record()), flush=True)
    return lost
