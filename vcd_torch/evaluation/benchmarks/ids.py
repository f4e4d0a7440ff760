"""Tells when two files mean the same video, though one gives its path and the other its bare id."""

from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from vcd_torch.errors import VcdError
from vcd_torch.evaluation.copies import Pair
from vcd_torch.files import reads_as_formula
from vcd_torch.sources.places import VIDEO_SUFFIXES


def common_pairs(pairs: Iterable[Pair], source: Path, *, numbered: bool, joined: bool) -> dict[Pair, Pair]:
    """Each pair of one file, spelled so that it can be compared with those of another.

    With `numbered`, 42 is Q000042 or R000042, as in VSC. With `joined`, pairs are compared as VCSL's keys, which do
    not say at which hyphen the query's id ends.
    """
    pairs = set(pairs)
    queries = _common_ids({query for query, _ in pairs}, source, "q" if numbered else "")
    references = _common_ids({reference for _, reference in pairs}, source, "r" if numbered else "")
    common = {pair: (queries[pair[0]], references[pair[1]]) for pair in pairs}
    return {pair: "-".join(ids).partition("-")[::2] for pair, ids in common.items()} if joined else common


def _common_ids(ids: Iterable[str], source: Path, letter: str) -> dict[str, str]:
    common = {}
    owners: dict[str, tuple[str, PureWindowsPath]] = {}
    for given in sorted(ids):
        guarded = given.startswith("'") and reads_as_formula(given[1:])
        path = PureWindowsPath(given[guarded:].strip())  # it splits at either kind of slash
        # Only a video's suffix goes, since a bare id may hold a dot too.
        name = (path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name).casefold()
        if name != str(path).casefold():
            other, other_path = owners.setdefault(name, (given, path))
            if other_path != path:
                raise VcdError(f"{source}: {other} and {given} have the same id, which is the file's stem; rename one")
        common[given] = f"{letter}{name.lstrip('0').zfill(6)}" if letter and name.isdecimal() else name
    return common
