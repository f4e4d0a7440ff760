"""Decides which candidates to verify, window by window and reference by reference."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from vcd_torch.index.library import Library
from vcd_torch.index.postings import WIDEST
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.candidates import Candidate, find_candidates
from vcd_torch.methods.geometric.copies import Copy, settle_copies
from vcd_torch.methods.geometric.reference import SURE, ReferenceSearch, unexplained_time
from vcd_torch.methods.geometric.settings import SearchSettings
from vcd_torch.methods.geometric.shortlist import ENOUGH_FAILURES, ENOUGH_REFERENCES, MOST_POSTINGS, Shortlist
from vcd_torch.methods.geometric.verification import Trail
from vcd_torch.methods.geometric.votes import cast_votes
from vcd_torch.methods.geometric.window import Window, windows


class Findings(NamedTuple):
    copies: Found
    hunches: Found
    """Only a search with a shortlist has any."""


def search_query(
    pieces: Iterable[Tensors], library: Library, settings: SearchSettings, shortlist: Shortlist | None = None
) -> Findings:
    copies: dict[int, list[Copy]] = defaultdict(list)
    unfinished: dict[tuple[int, bool], list[Trail]] = {}
    hunches: Found = []
    for window in windows(pieces):
        candidates: dict[tuple[int, bool], list[Candidate]] = {reference: [] for reference in unfinished}
        known = [video for video, own in copies.items() if any(copy.evidence > SURE for copy in own)]
        proposed = _candidates(window, library, settings, shortlist, known)
        if shortlist and not window.start:
            hunches = shortlist.hunches(proposed, window, library)
        for candidate in proposed:
            candidates.setdefault((candidate.video, candidate.negative), []).append(candidate)
        earlier: list[ReferenceSearch] = []
        for (video, negative), own in candidates.items():
            search = ReferenceSearch(window, library, video, negative)
            for trail in unfinished.pop((video, negative), []):
                search.resume(trail)
            counts = shortlist is not None and video not in shortlist.always
            search.verify([one for one in own if not _is_needless(one, earlier)] if counts else own)
            if counts:
                earlier.append(search)
            copies[video] += search.copies
            if search.unfinished:
                unfinished[video, negative] = search.unfinished
    found = [(video, copy.segment()) for video in copies for copy in settle_copies(copies[video], settings.min_score)]
    return Findings(found, hunches)


def _candidates(
    window: Window, library: Library, settings: SearchSettings, shortlist: Shortlist | None, known: list[int]
) -> list[Candidate]:
    """Each reference's are in order of strength."""
    votes = cast_votes(window.points, library, settings.postings, MOST_POSTINGS if shortlist else WIDEST)
    if not shortlist or not len(votes["video"]):
        return find_candidates(votes, window, library)
    votes, order = shortlist.choose(votes, known)
    return sorted(
        shortlist.worth_verifying(find_candidates(votes, window, library)),
        key=lambda candidate: order.index(candidate.video),
    )


def _is_needless(candidate: Candidate, searches: list[ReferenceSearch]) -> bool:
    """Whether enough other references explain its stretch, or were likelier and yet showed another moment."""
    if (time := unexplained_time(candidate, [])) is None:
        return True
    stretches = filter(None, (search.explained(candidate) for search in searches))
    explained = sum(unexplained_time(candidate, known) is None for known in stretches)
    failed = sum(search.failed_with_more_than(candidate, time) for search in searches)
    return explained >= ENOUGH_REFERENCES or failed >= ENOUGH_FAILURES
