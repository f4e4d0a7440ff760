import csv

from vcd_torch.evaluation.tables import Table


def test_tables_keep_text_as_text(tmp_path):
    table = Table("t", "T", ("name", "value"), [("=1+1", -0.5), ("plain", None)])
    table.write_csv(tmp_path)
    rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert list(rows) == [["name", "value"], ["'=1+1", "-0.5"], ["plain", ""]]
    assert table.markdown().splitlines()[1:] == ["| ----- | -----: |", "| =1+1  | -0.500 |", "| plain |      - |"]
