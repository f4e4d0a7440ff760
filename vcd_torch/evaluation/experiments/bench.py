"""What every experiment starts from: the footage, a folder to work in, and the user's choices."""

import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from random import Random

from vcd_torch.config import Config
from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.evaluation.experiments.fingerprints import Fingerprints
from vcd_torch.evaluation.queries.planning import Footage, Plan
from vcd_torch.evaluation.queries.rendering import Query, render_queries
from vcd_torch.evaluation.workspace import CACHE, QUERIES, claim_workspace, digest, file_facts
from vcd_torch.files import whole_or_absent
from vcd_torch.options import Runtime
from vcd_torch.results import Outcome, Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import View

_HELD_OUT_SHARE = 0.2
_GLIMPSE = {"glimpse": View(1, 64)}


class Bench:
    def __init__(
        self,
        videos: Sequence[Input],
        unrelated: Sequence[Input],
        folder: Path,
        config: Config,
        runtime: Runtime,
        progress: Progress | None = None,
        seed: int = 0,
        queries: int | None = None,
    ) -> None:
        self.folder = folder
        """Tables and plots go here. The subfolders `queries` and `cache` are taken."""
        self.config, self.runtime, self.progress = config, runtime, progress or Progress()
        self.seed = seed
        self.queries = queries
        """Queries with a copy for each edit, where the user chose a number."""
        self.outcome = Outcome()
        """The user's files that could not be read in full."""
        self._videos, self._unrelated = videos, unrelated
        self._engine = self.fingerprints().engine  # a mistake in the settings must show before anything is written
        claim_workspace(folder)

    def footage(self, *, needs_unrelated: bool = True) -> Footage:
        """The readable videos. Where unrelated footage is needed and none was given, a fifth of them is held out."""
        references = self._survey(self._videos)
        if not needs_unrelated:
            return Footage(references, [])
        if self._unrelated:
            return Footage(references, self._survey(self._unrelated))
        if len(references) < 2:
            raise VcdError("one video is too few to hold any out; add more, or give other footage with --unrelated")
        held_out = Random(self.seed).sample(references, max(1, round(_HELD_OUT_SHARE * len(references))))
        taken = set(held_out)
        return Footage([video for video in references if video not in taken], held_out)

    def render(self, plans: Sequence[Plan]) -> list[Query]:
        """A query for each plan, in the same order. Only those that no earlier run made are rendered."""
        return render_queries(plans, self.folder / QUERIES, self.runtime, self.progress)

    def fingerprints(self, config: Config | None = None) -> Fingerprints:
        """The cached forms of the method under test, or of another such as `Config(method="ordinal")`."""
        return Fingerprints(self.folder / CACHE, config or self.config, self.runtime, self.progress)

    def _survey(self, files: Sequence[Input]) -> list[Video]:
        return survey(files, self.folder / CACHE / "videos.json", self._engine, self.outcome)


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
