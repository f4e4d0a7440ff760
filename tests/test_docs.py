import re
from pathlib import Path

import pytest

from vcd_torch.jobs.demo import write_demo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    write_demo(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        "originals/bikes.mp4",
        "originals/bigbuckbunny.mp4",
    ]
