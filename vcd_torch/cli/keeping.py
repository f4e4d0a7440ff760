"""The commands that keep an index."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vcd_torch.api.index import Index
from vcd_torch.cli import options as o
from vcd_torch.cli.hardware import describe_hardware
from vcd_torch.cli.output import finish
from vcd_torch.cli.terminal import TerminalProgress, clock, count, printable, say, show


def index(
    videos: o.Videos,
    folder: o.IndexFolder,
    setup: o.Setup,
    codebook: o.Codebook = None,
    sound: o.Sound = None,
    ray: o.Ray = None,
    labels: o.Labels = None,
    repair: Annotated[bool, o.option("--repair", None, "First drop whatever is damaged in the index.")] = False,
) -> None:
    """Add videos to an index. Files that it already holds are not read again."""
    with TerminalProgress() as progress:
        snapshot = Index(folder, **setup.options(codebook=codebook, sound=sound, ray=ray, progress=progress))
        for video_id in snapshot.repair() if repair and snapshot.store.exists() else []:
            say(f"dropped {video_id}: its part of the index was damaged")
        done = snapshot.add(videos, labels=labels)
    others = f"{len(done.unchanged)} unchanged, {len(done.moved)} moved"
    say(f"Added {count(len(done.added), 'video')} to {folder}; {others}.")
    if sound and (lacking := snapshot.store.without_sound()):
        say(
            f"It lacks the sound of {count(len(lacking), 'video')}, such as {printable(min(lacking))}; index those too."
        )
    finish(done)


def info(
    folder: Annotated[Path | None, o.option("--index -i", "DIR", "The folder that holds the index.")] = None,
    videos: Annotated[bool, o.option("--videos", None, "Also list the videos.")] = False,
    as_json: Annotated[bool, o.option("--json", None, "Write JSON, with the videos.")] = False,
    check: Annotated[bool, o.option("--check", None, "Also compare every stored byte with its checksum.")] = False,
) -> None:
    """Say what an index holds or, without --index, which device, decoder and faiss are in use."""
    if folder is None:
        if videos or check:
            raise typer.BadParameter("--videos and --check need --index DIR")
        describe_hardware(as_json)
        return
    facts = Index(folder).info()
    if check:
        Index(folder).check()
        say("No damage was found.")
    if as_json:
        shown = ("id", "duration", "width", "height", "damage", "location")
        listed = [{name: getattr(video, name) for name in shown} for video in facts.videos]
        earlier = {name: value for name, value in vars(facts).items() if name != "sound"}  # new keys go last
        show(json.dumps(earlier | {"seconds": facts.seconds, "videos": listed, "sound": facts.sound}, indent=1))
        return
    show(f"Videos    {len(facts.videos):,}")
    show(f"Duration  {clock(facts.seconds)}")
    show(f"Size      {facts.size_bytes / 1e6:,.1f} MB")
    show(f"Method    {facts.method}")
    show(f"Settings  {', '.join(f'{key} = {value}' for key, value in facts.settings.items())}")
    show(f"Sound     {'yes' if facts.sound else 'no'}")
    show(f"Format    {facts.format}")
    for video in facts.videos if videos else []:
        size = f"{video.width}x{video.height}" if video.has_pictures else "sound"
        show(f"{clock(video.duration):>9} {size:>10}  {printable(video.id)}")


def merge(
    others: Annotated[list[Path], typer.Argument(metavar="DIR", help="The indexes to copy from.")],
    folder: o.IndexFolder,
) -> None:
    """Copy the videos of other indexes into one, creating it if need be. The others are not changed."""
    done = Index(folder).merge(others)
    say(f"Added {count(len(done.added), 'video')} to {folder}; {len(done.unchanged)} unchanged.")


def remove(
    videos: Annotated[list[str], typer.Argument(metavar="PATH", help="Files, folders, URLs or your own ids.")],
    folder: o.IndexFolder,
) -> None:
    """Take videos out of an index. The files themselves are not touched, and need not exist."""
    say(f"Removed {count(len(Index(folder).remove(videos)), 'video')} from {folder}.")
