"""What jobs return. Times are seconds from the first frame shown."""

from vcd_torch.results.duplicates import Appearance, Duplicates, Group, Relation, SharedPart
from vcd_torch.results.matches import Match, Matches, PairSummary, Region, Segment, summarise
from vcd_torch.results.outcomes import Additions, Outcome, Problem, Video
from vcd_torch.results.repeats import Repeats

__all__ = [
    "Additions",
    "Appearance",
    "Duplicates",
    "Group",
    "Match",
    "Matches",
    "Outcome",
    "PairSummary",
    "Problem",
    "Region",
    "Relation",
    "Repeats",
    "Segment",
    "SharedPart",
    "Video",
    "summarise",
]
