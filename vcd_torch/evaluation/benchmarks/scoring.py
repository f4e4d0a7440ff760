"""Scores a file of predictions against a file of truth, though one may give paths and the other bare ids."""

from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from vcd_torch.errors import VcdError
from vcd_torch.evaluation.benchmarks.listings import Listing, read_listing, read_pairs
from vcd_torch.evaluation.copies import Copy, Pair
from vcd_torch.evaluation.scores import Scores, score_copies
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


def score_files(truth_path: Path, predictions_path: Path, pairs_path: Path | None) -> Scores:
    truth, predicted = read_listing(truth_path, with_scores=False), read_listing(predictions_path, with_scores=True)
    forms = {truth.form, predicted.form}
    if forms == {"VCDB", "VCSL"}:
        raise VcdError("VCDB's pairs cannot be compared with VCSL's keys; give the predictions as CSV")
    spelling = {"numbered": forms == {"VSC"}, "joined": "VCSL" in forms}
    notes = []
    for listing, path in ((truth, truth_path), (predicted, predictions_path)):
        common = common_pairs([*listing.pairs, *(copy.pair for copy in listing.copies)], path, **spelling)
        listing.pairs = [common[pair] for pair in listing.pairs]
        listing.copies = [Copy(*common[copy.pair], *copy[2:]) for copy in listing.copies]
        if "VCDB" in forms:
            notes += _forget_direction(listing, path)
        if not listing.timed:
            notes.append(f"{path} has no times, so only pairs are scored")
    if pairs_path:
        split = set(common_pairs(read_pairs(pairs_path), pairs_path, **spelling).values())
        if "VCDB" in forms:
            split |= {(reference, query) for query, reference in split}
        for listing in (truth, predicted):
            listing.copies = [copy for copy in listing.copies if copy.pair in split]
    elif predicted.form == "VCSL" and (absent := {copy.pair for copy in truth.copies} - set(predicted.pairs)):
        notes.append(f"true pairs with no key in {predictions_path} count as missed ({len(absent):,}); see --pairs")
    if not truth.copies and pairs_path:
        raise VcdError(f"{truth_path} lists no copies for the pairs in {pairs_path}; check that both use the same ids")
    if not truth.copies:
        raise VcdError(f"{truth_path} lists no copies; give the file of true copies with --truth")
    if predicted.copies and {copy.pair for copy in truth.copies}.isdisjoint(copy.pair for copy in predicted.copies):
        notes.append("no predicted pair is a true one; check that both files use the same ids, with the query first")
    if predicted.copies and not predicted.scored:
        notes.append(f"{predictions_path} has no scores, so the average precisions take all predictions as tied")
    scores = score_copies(truth.copies, predicted.copies, timed=truth.timed and predicted.timed)
    scores.notes.extend(notes)
    return scores


def _forget_direction(listing: Listing, path: Path) -> list[str]:
    """VCDB does not say which video of a pair is the query. Returns a note, if there is something to say."""
    apart = [copy for copy in listing.copies if copy.query_id != copy.ref_id]
    dropped = len(listing.copies) - len(apart)
    listing.copies = [copy if copy.query_id < copy.ref_id else copy.swapped() for copy in apart]
    return [f"rows of {path} that pair a video with itself are left out ({dropped:,})"] if dropped else []
