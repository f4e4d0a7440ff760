"""The commands and their help."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from vcd_torch import api
from vcd_torch.cli import options as o
from vcd_torch.cli.evaluation import evaluate
from vcd_torch.cli.formats import Format
from vcd_torch.cli.output import Destination, finish
from vcd_torch.cli.terminal import TerminalProgress, clock, count, printable, say

app = typer.Typer(
    help="Find which seconds of a video were copied, and from where.",
    epilog="Exit status: 0 done, 1 error, 2 wrong usage, 3 done but some files were skipped. Try `vcd demo` first.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"vcd-torch {version('vcd-torch')}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command(epilog="Example: vcd index originals/ --index library")
def index(
    videos: o.Videos,
    folder: o.IndexFolder,
    method: o.MethodName = None,
    config: o.ConfigFile = None,
    codebook: o.CodebookFile = None,
    device: o.Device = "auto",
    decoder: o.Decoder = o.DecoderChoice.auto,
    workers: o.Workers = None,
) -> None:
    """Add videos to an index. Files that it already holds are not read again."""
    with TerminalProgress() as progress:
        options = _options(method, config, codebook, device, decoder, workers, progress)
        done = api.Index(folder, **options).add(videos)
    others = f"{len(done.unchanged)} unchanged, {len(done.moved)} moved"
    say(f"Added {count(len(done.added), 'video')} to {folder}; {others}.")
    finish(done)


@app.command(epilog="Example: vcd search uploads/ --index library --output found.csv")
def search(
    videos: o.Videos,
    folder: o.IndexFolder,
    form: o.OutputFormat = None,
    output: o.OutputFile = None,
    method: o.MethodName = None,
    config: o.ConfigFile = None,
    device: o.Device = "auto",
    decoder: o.Decoder = o.DecoderChoice.auto,
    workers: o.Workers = None,
) -> None:
    """Find the parts of videos that were copied from those in an index."""
    destination = Destination(output, form)
    with TerminalProgress() as progress:
        result = api.Index(folder, **_options(method, config, None, device, decoder, workers, progress)).search(videos)
    destination.write(result)
    finish(result)


@app.command(epilog="Example: vcd compare repost.mp4 original.mp4")
def compare(
    query: Annotated[Path, typer.Argument(help="The suspected copy: a file or a folder.", readable=False)],
    reference: Annotated[Path, typer.Argument(help="The original: a file or a folder.", readable=False)],
    form: o.OutputFormat = None,
    output: o.OutputFile = None,
    method: o.MethodName = None,
    config: o.ConfigFile = None,
    codebook: o.CodebookFile = None,
    device: o.Device = "auto",
    decoder: o.Decoder = o.DecoderChoice.auto,
    workers: o.Workers = None,
) -> None:
    """Find the parts of QUERY that were copied from REFERENCE, without an index."""
    destination = Destination(output, form)
    with TerminalProgress() as progress:
        result = api.compare(query, reference, **_options(method, config, codebook, device, decoder, workers, progress))
    destination.write(result)
    finish(result)


@app.command(epilog="Example: vcd info --index library --videos")
def info(
    folder: o.IndexFolder,
    videos: Annotated[bool, typer.Option("--videos", help="Also list the videos.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON, with the videos.")] = False,
) -> None:
    """Say what an index holds."""
    facts = api.Index(folder).info()
    if as_json:
        shown = ("id", "duration", "width", "height", "damage")
        listed = [{name: getattr(video, name) for name in shown} for video in facts.videos]
        print(json.dumps(vars(facts) | {"seconds": facts.seconds, "videos": listed}, indent=1))
        return
    print(f"Videos    {len(facts.videos):,}")
    print(f"Duration  {clock(facts.seconds)}")
    print(f"Size      {facts.size_bytes / 1e6:,.1f} MB")
    print(f"Method    {facts.method}")
    print(f"Settings  {', '.join(f'{key} = {value}' for key, value in facts.settings.items())}")
    print(f"Format    {facts.format}")
    for video in facts.videos if videos else []:
        print(f"{clock(video.duration):>9} {f'{video.width}x{video.height}':>10}  {printable(video.id)}")


@app.command(epilog="Example: vcd remove originals/2019/ --index library")
def remove(videos: o.Videos, folder: o.IndexFolder) -> None:
    """Take videos out of an index. The files themselves are not touched, and need not exist."""
    say(f"Removed {count(len(api.Index(folder).remove(videos)), 'video')} from {folder}.")


@app.command(epilog="Example: vcd train footage/ --output mine.safetensors")
def train(
    videos: o.Videos,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The codebook to write.")],
    method: o.MethodName = None,
    config: o.ConfigFile = None,
    device: o.Device = "auto",
    decoder: o.Decoder = o.DecoderChoice.auto,
    workers: o.Workers = None,
) -> None:
    """Learn a codebook from your own videos. Optional: each method comes with one."""
    with TerminalProgress() as progress:
        outcome = api.train(videos, output, **_options(method, config, None, device, decoder, workers, progress))
    say(f"Wrote {output}. Use it with `vcd index --codebook {output}` on a new index.")
    finish(outcome)


app.command("eval", epilog="Example: vcd eval footage/ --output results")(evaluate)


@app.command(epilog="Example: vcd demo --keep demo/")
def demo(
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="Leave the videos in this new folder.")] = None,
    device: o.Device = "auto",
) -> None:
    """Make an edited re-post of real footage, and find what it copies."""
    from vcd_torch.jobs.demo import STORY, write_demo

    with tempfile.TemporaryDirectory() as scratch, TerminalProgress() as progress:
        folder = keep or Path(scratch, "demo")
        repost, originals = write_demo(folder)
        for line in STORY:
            say(line)
        result = api.compare(repost, originals, device=device, progress=progress)
    result.matches = [
        replace(match, query_id=Path(match.query_id).name, ref_id=Path(match.ref_id).name) for match in result
    ]
    Destination(None, Format.table).write(result)


def _options(
    method: str | None,
    config: Path | None,
    codebook: Path | None,
    device: str,
    decoder: o.DecoderChoice,
    workers: int | None,
    progress: TerminalProgress,
) -> api.Options:
    return api.Options(
        method=method,
        config=config,
        codebook=codebook,
        device=device,
        decoder=decoder.value,
        workers=workers,
        progress=progress,
    )
