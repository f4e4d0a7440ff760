import json
import subprocess
import sys

import pytest

from vcd_torch import Match, Matches, VcdError
from vcd_torch.cli.output import Format, write_text
from vcd_torch.evaluation import score

TRUTH = "query_id,ref_id,query_start,query_end,ref_start,ref_end\nQ000001,R000002,10,20,60,70\n"
HEADER = "query_id,ref_id,score,query_start,query_end,ref_start,ref_end\n"
# The right pair comes second and covers a quarter of the copy: a precision of 1/2 at a recall of 1/4.
FOUND = HEADER + "Q000001,R000002,0.5,10,12.5,60,62.5\nQ000001,R000003,0.9,0,2.5,0,2.5\n"
SEGMENT_AP = 1 / 8


@pytest.fixture
def scored(tmp_path):
    def write_and_score(*texts):
        paths = [tmp_path / name for name in ("truth", "found", "pairs")[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return score(*paths)

    return write_and_score


@pytest.mark.parametrize(
    "found",
    [
        FOUND,
        "\ufeff" + FOUND.replace("\n", "\r\n"),
        FOUND.replace(",", "\t"),
        FOUND.replace(",", ";").replace(".", ","),
        FOUND.replace(",", " , ").swapcase(),
        FOUND.replace("query_", "Query ").replace("ref_id", "referenceId"),
        'Results, "final"\n\n' + FOUND.replace("\n", ",,\n,,,\n\n"),
        "".join(f"note,{line}\n" for line in FOUND.splitlines()),
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in FOUND.splitlines()),
        FOUND + HEADER,
        FOUND.replace("Q000001", '"up, loads/Q000001.MP4"').replace("R000002", r"C:\films\R000002.mkv"),
        FOUND.replace("Q00000", "").replace("R00000", ""),
        FOUND.replace("60,62.5", "0:01:00,00:01:02.5"),
    ],
)
def test_a_file_as_people_save_it_scores_the_same(scored, found):
    scores = scored(TRUTH, found)
    assert (scores.segment_ap, scores.pair_ap, scores.false_alarms) == pytest.approx((SEGMENT_AP, 0.5, 1))
    assert not scores.notes


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ("\n", "is empty"),
        ("a,b\n", "no header"),
        (FOUND.encode("utf-16"), "UTF-8"),
        (bytes(range(256)), "no header"),
        (FOUND.replace("ref_end", "end"), "no column ref_end; add it"),
        (FOUND.replace("score", "ref_end"), "ref_end twice"),
        (FOUND.replace("0.9", ""), "line 3 has no score"),
        (FOUND.replace("0.9", "nan"), "line 3: score must be a number"),
        (FOUND.replace("0.9", "0,9"), r"line 3 has more cells than the header \(8, not 7\)"),
        (FOUND.replace("12.5", "9"), r"line 2: query_end \(9\) lies before"),
        (HEADER + 'Q1,R1,1,0,"1,250",0,5\n', "decimals or thousands"),
        (HEADER + "a/Q1.mp4,R1,1,0,1,0,1\nb/Q1.mp4,R1,1,0,1,0,1\n", "same id"),
        ('{"a-b": [[1, 2, 3]]}', "a-b must be a list"),
        ('{"ab": []}', "QUERY-REFERENCE"),
        ('{"a-b": [], "a-b": []}', "more than once"),
        ('{"a-b": [[0, 0, NaN, 1]]}', "NaN"),
        ('{"matches": [{"query_id": "a"}]}', "match 1 has no ref_id"),
        ('{"matches": 3}', "neither"),
        ('{"a-b": [["1", 2, 3, 4]]}', "in numbers .*got `str`"),
    ],
)
def test_a_bad_file_names_its_fault(scored, found, message):
    with pytest.raises(VcdError, match=message):
        scored(TRUTH, found)


def test_missing_or_empty_truth_is_an_error(scored, tmp_path):
    with pytest.raises(VcdError, match="cannot read"):
        score(tmp_path / "absent.csv", tmp_path / "absent.csv")
    with pytest.raises(VcdError, match="lists no copies"):
        scored(HEADER, FOUND)


@pytest.mark.parametrize("form", [Format.csv, Format.json, Format.vsc])
def test_what_search_writes_can_be_scored(tmp_path, form):
    times = {"query_start": 10, "query_end": 15, "ref_start": 60, "ref_end": 65}
    match = Match(query_id="=take.2.mp4", ref_id="in/a-b.mov", score=0.5, query_coverage=1, ref_coverage=1, **times)
    with (tmp_path / "found").open("w") as file:
        file.write(write_text(Matches(matches=[match]), form, summary=False))
    (tmp_path / "truth").write_text(TRUTH.replace("Q000001", "=take.2").replace("R000002", "a-b"))
    assert score(tmp_path / "truth", tmp_path / "found").segment_ap == 0.5


def test_a_list_of_pairs_gets_the_pair_measure_only(scored):
    scores = scored(TRUTH, "query_id,ref_id,score\nQ000001,R000002,0.5\nQ000001,R000003,0.9\n")
    assert (scores.pair_ap, scores.segment_ap) == (0.5, None)


def test_ids_that_never_meet_get_a_note(scored):
    assert "same ids" in scored(TRUTH, FOUND.replace("Q000001", "other")).notes[0]


def test_vcsl_boxes_and_splits(scored):
    labels, found = '{"a-b": [[3, 21, 13, 31]], "a-c": [[0, 0, 5, 5]]}', '{"a-b": [[3, 21, 8, 31]], "a-d": []}'
    scores = scored(labels, found, "query_id,reference_id\na,b\na,d\n")
    assert (scores.vcsl_precision, scores.vcsl_recall, scores.vcsl_f) == pytest.approx((1, 1 / 2, 2 / 3))
    scores = scored(labels, found)
    assert scores.vcsl_recall == 1 / 4
    assert "--pairs" in scores.notes[0]


def test_vcsl_keys_meet_paths_with_hyphens(scored):
    assert scored('{"my-clip-b": [[3, 21, 13, 31]]}', HEADER + "x/my-clip.mp4,b.flv,1,3,13,21,31\n").vcsl_f == 1


def test_vcdb_pairs_have_no_direction(tmp_path):
    (tmp_path / "cats.txt").write_text("Cats\nb.flv,a.mp4,00:00:03,00:00:15,00:01:21,00:01:33,checked\n")
    (tmp_path / "dogs.txt").write_text("c.flv;c.flv;00:00:00;00:00:09;00:00:00;00:00:09\n")
    (tmp_path / "found.csv").write_text(HEADER + "a,b,1,81,93,3,15\nb,a,1,3,15,81,93\n")
    for truth in (tmp_path / "cats.txt", tmp_path):
        scores = score(truth, tmp_path / "found.csv")
        assert (scores.segment_ap, scores.precision, scores.copies) == (1, 1, 1)
    assert "with itself" in scores.notes[0]


def test_the_command_scores_without_torch(tmp_path):
    (tmp_path / "truth.csv").write_text(TRUTH)
    (tmp_path / "found.csv").write_text(FOUND)
    program = "import sys; sys.modules['torch'] = None; from vcd_torch.cli import main; main()"
    command = [sys.executable, "-c", program, "eval", "--truth", "truth.csv"]
    done = subprocess.run([*command, "--predictions", "found.csv", "--json"], cwd=tmp_path, capture_output=True)
    assert json.loads(done.stdout)["segment_ap"] == SEGMENT_AP
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 2


def test_a_split_without_any_true_pair_is_an_error(scored):
    with pytest.raises(VcdError, match="both use the same ids"):
        scored(TRUTH, FOUND, "query_id,ref_id\na,b\n")
