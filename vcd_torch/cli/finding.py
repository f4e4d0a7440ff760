"""The commands that find copies."""

import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from vcd_torch.api import deduplication, functions
from vcd_torch.api.index import Index
from vcd_torch.cli import options as o
from vcd_torch.cli.output import Destination, Format
from vcd_torch.cli.tables import as_tables
from vcd_torch.cli.terminal import TerminalProgress, say, show
from vcd_torch.errors import VcdError
from vcd_torch.files import checksum, is_stream
from vcd_torch.index.database import CATALOGUE_NAME
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import user_path


def search(
    videos: o.Videos,
    folders: Annotated[
        list[Path],
        o.option("--index -i", "DIR", "The folder that holds the index. Repeat it to search several as one."),
    ],
    destination: Destination,
    filtering: o.Filtering,
    setup: o.Setup,
    sound: o.Sound = None,
    ray: o.Ray = None,
) -> None:
    """Find the parts of videos that were copied from those in an index."""
    _refuse_indexes(*videos)
    with _checkpoint(destination.path, [str(Path.cwd()), *map(str, folders), *videos]) as checkpoint:
        with TerminalProgress() as progress:
            index = Index(folders, **setup.options(sound=sound, ray=ray, progress=progress))
            result = index.search(videos, checkpoint=checkpoint, **filtering.filters())
        destination.deliver(result, index)


def compare(
    query: Annotated[
        str,
        typer.Argument(metavar="QUERY", help="The suspected copy: a file, folder, quoted pattern, URL or manifest."),
    ],
    reference: Annotated[str, typer.Argument(metavar="REFERENCE", help="The original, likewise.")],
    destination: Destination,
    filtering: o.Filtering,
    setup: o.Setup,
    codebook: o.Codebook = None,
    sound: o.Sound = None,
) -> None:
    """Find the parts of QUERY that were copied from REFERENCE, without an index."""
    _refuse_indexes(query, reference)
    with TerminalProgress() as progress:
        options = setup.options(codebook=codebook, sound=sound, progress=progress)
        result = functions.compare(query, reference, **filtering.filters(), **options)
    destination.deliver(result)


def dedup(
    videos: o.Videos,
    against: Annotated[
        list[str] | None,
        o.option("--against", "PATH...", "Look only for what the videos share with these videos or indexes."),
    ] = None,
    folder: Annotated[
        Path | None, o.option("--index -i", "DIR", "Add the videos to this index, which saves the next run their work.")
    ] = None,
    may_lose: Annotated[
        list[str] | None,
        o.option(
            "--may-lose",
            "KINDS",
            f"Call a copy removable even if these go with it: any of {','.join(deduplication.LOSSES)}.",
        ),
    ] = None,
    prefer: Annotated[
        list[str] | None, o.option("--prefer", "DIR...", "Keep the copies that lie in these folders, the best first.")
    ] = None,
    exact: Annotated[
        bool, o.option("--exact", None, "Look only for files with the same bytes, which is quick.")
    ] = False,
    min_overlap: Annotated[
        float, o.option("--min-overlap", "SHARE", "A clip can go if the kept one shows this much of it, 0.5 to 1.")
    ] = 1.0,
    same_scene: Annotated[
        bool, o.option("--same-scene", None, "With --against, other moments of the same scene are leaks too.")
    ] = False,
    per_video: Annotated[
        bool, o.option("--per-video", None, "Write a row for every video, also for unique and unreadable ones.")
    ] = False,
    labels: o.Labels = None,
    *,
    destination: Destination,
    filtering: o.Filtering,
    setup: o.Setup,
    codebook: o.Codebook = None,
    sound: o.Sound = None,
    ray: o.Ray = None,
) -> None:
    """Find duplicates, contained clips, derived work and shared intros. No file is changed or deleted."""
    if destination.form is Format.leaks and not against:
        raise typer.BadParameter("--format leaks needs --against, with the videos that must not leak")
    try:
        losses = deduplication.checked_losses(may_lose or ())
    except VcdError as error:
        raise typer.BadParameter(str(error)) from None
    if per_video:
        destination.choose_per_video()
    _refuse_indexes(*videos)
    # Fingerprints that were made with other settings are of no use.
    settings = [setup.method, sound, *(_digest_of(file) for file in (setup.config, codebook)), *(against or ())]
    with _checkpoint(destination.path, [str(Path.cwd()), *videos], "dedup", *settings) as checkpoint:
        with TerminalProgress() as progress:
            result = deduplication.dedup(
                videos,
                against,
                folder,
                may_lose=losses,
                prefer=prefer or (),
                exact=exact,
                min_overlap=min_overlap,
                same_scene=same_scene,
                labels=labels,
                checkpoint=checkpoint,
                **filtering.filters(),
                **setup.options(codebook=codebook, sound=sound, ray=ray, progress=progress),
            )
        # A report shows their thumbnails where it has no file.
        places = [*map(Path, against or ()), checkpoint, folder]
        indexes = [place for place in places if place and _is_index(place)]
        destination.deliver(result, Index(indexes) if indexes else None)


def demo(
    keep: Annotated[Path | None, o.option("--keep", "DIR", "Leave the videos in this new folder.")] = None,
    device: o.Device = "auto",
) -> None:
    """Make an edited re-post of real footage, and find what it copies."""
    from vcd_torch.jobs.demo import STORY, write_demo

    with tempfile.TemporaryDirectory() as scratch, TerminalProgress() as progress:
        repost, originals = write_demo(keep or Path(scratch, "demo"))
        for line in STORY:
            say(line)
        result = functions.compare(repost, originals, device=device, progress=progress)
    result.matches = [
        replace(match, query_id=Path(match.query_id).name, ref_id=Path(match.ref_id).name) for match in result
    ]
    show(as_tables(result, False, sys.stdout.isatty()), "")
    if keep:
        say(f"For pictures, run: vcd compare {shlex.join(map(str, (repost, originals)))} --report found.html")


@contextmanager
def _checkpoint(output: Path | None, command: list[str], *settings: object) -> Iterator[Path | None]:
    """A file or folder that stays until the results are delivered: beside them, or else in the user's cache."""
    if output and not is_stream(output):
        folder, command = output.absolute().parent, [output.name]
    else:
        folder = user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "vcd-torch"
    path = folder / f".vcd-{hashlib.sha256(ascii([*command, *settings]).encode()).hexdigest()[:16]}.checkpoint"
    delivered = False
    try:
        yield path if path.is_absolute() else None
        delivered = True
    except typer.Exit:  # which only carries the status
        delivered = True
        raise
    finally:
        with suppress(OSError):
            if path.is_dir() and (delivered or not any(path.glob("shards/*"))):
                shutil.rmtree(path)
            elif delivered:
                path.unlink()
            elif path.exists():
                say("The finished work is kept; the same command goes on from there.")


def _digest_of(file: Path | None) -> str | None:
    return checksum(file) if file and file.is_file() else None


def _is_index(path: str | Path) -> bool:
    return os.path.isfile(Path(path, CATALOGUE_NAME))  # noqa: PTH113 - it never raises


def _refuse_indexes(*paths: str) -> None:
    """An index in the place of videos would only be called a folder without any."""
    for path in paths:
        if _is_index(path):
            try:
                find_videos(path)
            except VcdError:
                search = f"vcd search VIDEOS --index {shlex.quote(path)}"
                raise VcdError(f"{path} is an index, not a folder of videos; use it as `{search}`") from None
