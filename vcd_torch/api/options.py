"""The keyword arguments that the public functions share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple, TypedDict

from vcd_torch.config import Config, ConfigLike, load_config
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.jobs.filters import MatchFilter
from vcd_torch.methods import check_method_name
from vcd_torch.options import DecoderName, Runtime
from vcd_torch.results.review import Review
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import PathLike, Videos, user_path
from vcd_torch.sources.patterns import Exclusions


class Options(TypedDict, total=False):
    method: str | None
    """The default is the index's own method, or `geometric`."""
    config: ConfigLike
    """A TOML file, or a mapping of the same form."""
    codebook: PathLike | None
    """A file made by `train`, in place of the shipped one."""
    device: str
    decoder: DecoderName
    workers: int | None
    ray: str | bool | None
    """The address of a Ray cluster to work on, or `True` to start one here."""
    progress: Progress | None
    sound: bool | None
    """Find copies by their sound too. The default is to do so where the index holds sound."""


class Filters(TypedDict, total=False):
    min_duration: float
    """Seconds that a match must last."""
    min_coverage: float
    """The share of either video that the matches of a pair must span together."""
    ignore: Videos | None
    """Intros, licensed material and the like: stretches that show these are not reported."""
    exclude: PathLike | Iterable[PathLike] | None
    """Patterns of the paths to leave out, such as `*.gif` or `drafts`."""
    decisions: PathLike | None
    """The file that a report saved. What was marked wrong there is left out."""


class FiltersAndOptions(Filters, Options, total=False):
    pass


class Setup(NamedTuple):
    config: Config
    runtime: Runtime
    progress: Progress | None


def check_keywords(given: Iterable[str], kind: type) -> None:
    """Python's own error would name a function in here, and none of the keywords that there are."""
    known = list(kind.__annotations__)
    for name in given:
        if name in known:
            continue
        if name in Options.__annotations__:
            advice = f"give it to the index, as Index(folder, {name}=...)"
        elif name in Filters.__annotations__:
            advice = "it is a filter of `compare`, `dedup` and `Index.search`"
        elif name in ("min_score", "threshold"):
            advice = 'the least score is a setting, as config={"search": {"min_score": 0.9}}'
        elif close := get_close_matches(name, known, 1, cutoff=0.7):
            advice = f"did you mean {close[0]!r}?"
        else:
            advice = f"the options here are {', '.join(known)}"
        raise TypeError(f"unexpected keyword argument {name!r}; {advice}")


def resolve_options(
    method: str | None = None,
    config: ConfigLike = None,
    codebook: PathLike | None = None,
    device: str = "auto",
    decoder: DecoderName = "auto",
    workers: int | None = None,
    ray: str | bool | None = None,
    progress: Progress | None = None,
    sound: bool | None = None,
) -> Setup:
    if (progress and not hasattr(progress, "started")) or isinstance(progress, type):
        raise VcdError(f"progress takes an instance of your subclass of vcd_torch.Progress, not {progress!r}")
    chosen = load_config(config, method, codebook, sound)
    if chosen.method is not None:
        check_method_name(chosen.method)
    return Setup(chosen, Runtime(device, decoder, workers, "local" if ray is True else ray or None), progress)


def resolve_filters(
    min_duration: float = 0.0,
    min_coverage: float = 0.0,
    ignore: Videos | None = None,
    exclude: PathLike | Iterable[PathLike] | None = None,
    decisions: PathLike | None = None,
    sound: bool = False,
) -> MatchFilter:
    ignored = [] if ignore is None or (isinstance(ignore, list | tuple) and not ignore) else find_videos(ignore, sound)
    review = Review() if decisions is None else Review.read(user_path(decisions))
    return MatchFilter(min_duration, min_coverage, ignored, Exclusions(exclude or ()), review)


def resolve_both(given: FiltersAndOptions) -> tuple[MatchFilter, Setup]:
    check_keywords(given, FiltersAndOptions)
    filters: dict = {name: value for name, value in given.items() if name in Filters.__annotations__}
    options: dict = {name: value for name, value in given.items() if name not in filters}
    setup = resolve_options(**options)
    return resolve_filters(**filters, sound=bool(setup.config.sound)), setup
