from hypothesis import given
from hypothesis import strategies as st

from vcd_torch.evaluation.metrics import Timeline

spans = st.tuples(st.integers(0, 12), st.integers(0, 5)).map(lambda span: (span[0], sum(span)))


@given(st.lists(spans, min_size=4, max_size=10))
def test_a_timeline_behaves_as_a_set_of_seconds(added):
    timeline, covered = Timeline(), set()
    for span in added:
        seconds = set(range(*span))
        assert timeline.length_within(span) == len(seconds & covered)
        assert [second for part in timeline.add(span) for second in range(*part)] == sorted(seconds - covered)
        covered |= seconds
        assert timeline.length == len(covered)
