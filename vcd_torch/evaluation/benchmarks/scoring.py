"""Scores a file of predictions against a file of truth."""

from pathlib import Path

from vcd_torch.errors import VcdError
from vcd_torch.evaluation.benchmarks.ids import common_pairs
from vcd_torch.evaluation.benchmarks.listings import Listing, read_listing, read_pairs
from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.scores import Scores, score_copies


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
