"""What recurs in recordings."""

from dataclasses import dataclass, field

from vcd_torch.results.duplicates import Appearance
from vcd_torch.results.matches import Matches


@dataclass(kw_only=True, repr=False)
class Repeats(Matches):
    """What `repeats` found. It has a match for each airing but a group's first, with an earlier one as reference."""

    groups: list[list[Appearance]] = field(default_factory=list)
    """All airings of each thing that recurs. Groups and airings are in order of their first showing."""

    def __repr__(self) -> str:
        lines = [
            f"{len(group):,} airings, the first in {video!r} {start:.1f}-{end:.1f} s"
            for group in self.groups
            for video, start, end in group[:1]
        ]
        return self._in_brief(f"{len(self.groups):,} groups", lines)
