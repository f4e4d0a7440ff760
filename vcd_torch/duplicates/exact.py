"""Finds the files that have the same bytes, which takes no fingerprint and no torch."""

from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path

from vcd_torch.duplicates.choices import Choices
from vcd_torch.duplicates.files import Files
from vcd_torch.duplicates.findings import conclude
from vcd_torch.duplicates.grouping import Decisions
from vcd_torch.duplicates.pairs import Pairs
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import UnreadableVideo
from vcd_torch.results import Duplicates, Problem
from vcd_torch.video.decoding.process import DecodingProcess
from vcd_torch.video.frames import View


def find_exact(files: Files, choices: Choices, may_lose: Collection[str], progress: Progress) -> Duplicates:
    result = Duplicates(exact=True)
    twins = files.twins(choices.standing, progress)
    doubtful = {name for pair in twins.items() for name in pair if not files.inputs[name].certain}
    no_videos = _without_video(files, {twins.get(name, name) for name in doubtful})
    for name, source in files.inputs.items():
        if name in doubtful and twins.get(name, name) in no_videos:
            twins.pop(name, None)
        elif not (fault := files.fault(name)):
            result.videos[name] = files.video(name)
        elif source.certain:
            result.skipped.append(problem := Problem(name, fault))
            progress.skipped(problem)
    if result.skipped and not result.videos:
        raise UnreadableVideo(f"no video could be read ({result.skipped[0].path}: {result.skipped[0].reason})")
    return conclude(result, Pairs(), Decisions(), twins, files, choices, may_lose, not files.against)


def _without_video(files: Files, names: Iterable[str]) -> set[str]:
    """A file without a suffix may be anything, and the copies of a licence are none of our business."""
    failed = set()
    if names:
        with closing(DecodingProcess()) as process:
            for name in names:
                try:
                    list(process.read(Path(files.inputs[name].location), {"any": View(1, 256)}, "auto", 1, [(0, 1)]))
                except UnreadableVideo:
                    failed.add(name)
    return failed
