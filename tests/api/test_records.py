from dataclasses import replace

from vcd_torch.api.records import as_arrow, as_rows
from vcd_torch.results import Duplicates, Group, Match, Video


def test_a_duplicate_in_several_matches_spans_them_all():
    kept, copy = Video("kept", 60.0, 64, 36), Video("caf\udce9", 50.0, 64, 36)
    whole = Match.of_whole(copy, kept)
    result = Duplicates(
        groups=[Group(kept.id, [copy.id], {copy.id: "shorter"})],
        matches=[replace(whole, ref_start=5.0, ref_end=20.0), replace(whole, ref_start=22.0, ref_end=55.0)],
        videos={kept.id: kept, copy.id: copy},
    )
    (row,) = as_arrow(as_rows(result, summary=False)).to_pylist()
    assert (row["video"], row["start"], row["end"]) == ("caf\\udce9", 5.0, 55.0)
