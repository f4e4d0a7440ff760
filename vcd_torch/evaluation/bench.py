"""What every experiment starts from: the footage, a folder to work in, and the user's choices."""

import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from random import Random

from vcd_torch.config import Config
from vcd_torch.errors import VcdError
from vcd_torch.evaluation.forms import Forms
from vcd_torch.evaluation.keeping import digest, file_facts
from vcd_torch.evaluation.planning import Footage, Plan
from vcd_torch.evaluation.rendering import Query, render_queries
from vcd_torch.evaluation.workspace import QUERIES
from vcd_torch.files import whole_or_absent
from vcd_torch.options import Runtime
from vcd_torch.passes.job import nothing_readable
from vcd_torch.passes.progress import Progress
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
        self.forms()  # a mistake in the settings must show before any query is made

    def footage(self, *, needs_unrelated: bool = True) -> Footage:
        """The readable videos. Where unrelated footage is needed and none was given, a fifth of them is held out."""
        references = self._survey(self._videos)
        if self._unrelated or not needs_unrelated:
            return Footage(references, self._survey(self._unrelated) if needs_unrelated else [])
        if len(references) < 2:
            raise VcdError("one video is too few to hold any out; add more, or give other footage with --unrelated")
        held_out = Random(self.seed).sample(references, max(1, round(_HELD_OUT_SHARE * len(references))))
        return Footage([video for video in references if video not in held_out], held_out)

    def render(self, plans: Sequence[Plan]) -> list[Query]:
        """A query for each plan, in the same order. Only those that no earlier run made are rendered."""
        return render_queries(plans, self.folder / QUERIES, self.runtime, self.progress)

    def forms(self, config: Config | None = None) -> Forms:
        """The cached forms of the method under test, or of another such as `Config(method="ordinal")`."""
        return Forms(self.folder / "cache", config or self.config, self.runtime, self.progress)

    def _survey(self, files: Sequence[Input]) -> list[Video]:
        """Only decoding tells how long a video is, so the answers are kept."""
        record = self.folder / "cache" / "videos.json"
        known = {}
        with suppress(OSError, ValueError):
            known = json.loads(record.read_bytes())
        paths = {Path(file.location): file.certain for file in files}
        keys = {str(path): digest(file_facts(path)) for path in paths}
        if new := [Input.of_file(path, certain) for path, certain in paths.items() if keys[str(path)] not in known]:
            for video, _ in self.forms().job.map(
                "Reading", lambda chunks: deque(chunks, 0), new, _GLIMPSE, self.outcome
            ):
                known[keys[video.id]] = video.duration, video.width, video.height
            with whole_or_absent(record) as partial:
                partial.write_text(json.dumps(known))
        if not (videos := [Video(name, *known[key]) for name, key in keys.items() if key in known]):
            raise nothing_readable(self.outcome)
        return videos
