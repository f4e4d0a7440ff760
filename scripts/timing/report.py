"""Times writing a report, and opening, sorting, filtering and marking it in Chromium.

    python scripts/timing report [--matches 50 5000] [--keep FOLDER]

The videos are different crops of one 10 s clip, ten matches to a file; the matches are made up, since their truth
does not change the cost. Times are CPU time, which other work on the machine changes little: of all processes for
writing, and of the page's main thread in the browser. Needs the extra `test`, and chromium and chromedriver on PATH.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from vcd_torch import write_report
from vcd_torch.results import Match, Matches, Video

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.footage import RATE, clip, write_video
from tests.report.browser import start as start_browser

WIDTH, HEIGHT, RUNS = 320, 180, 5
# Each ends once the frame that shows the change has been painted.
UNTIL_PAINTED = "requestAnimationFrame(() => setTimeout(arguments[0]));"
SET = """const control = document.getElementById("%s");
control.value = "%s";
control.dispatchEvent(new Event(control.options ? "change" : "input"));"""
FORGET = 'localStorage.clear(); addEventListener("pagehide", () => sessionStorage.clear());'
STEPS = {
    "Open": "",
    "Sort": SET % ("sort", "Reference name"),
    "Filter": SET % ("search", "7"),
    "Go to the last": """document.getElementById("list")
.dispatchEvent(new KeyboardEvent("keydown", { key: "End", bubbles: true }));""",
    "Mark": 'dispatchEvent(new KeyboardEvent("keydown", { key: "w" }));',
}


def made_up_result(folder: Path, count: int) -> Matches:
    chance, frames = random.Random(0), clip("bikes", 2 * WIDTH, 2 * HEIGHT)
    seconds, result = len(frames) / RATE, Matches()
    for number in range(max(2, count // 10)):
        path, x, y = folder / f"video-{number}.mp4", chance.randrange(WIDTH), chance.randrange(HEIGHT)
        if not path.exists():
            write_video(path, frames[:, y : y + HEIGHT, x : x + WIDTH])
        result.videos[path.name] = Video(path.name, seconds, WIDTH, HEIGHT, path.stat().st_size, location=str(path))
    for _ in range(count):
        query, reference = chance.sample(list(result.videos), 2)
        length = chance.uniform(2, 6)
        start = chance.uniform(0, seconds - length)
        times = {"query_start": start, "query_end": start + length, "ref_start": start, "ref_end": start + length}
        coverage = {"query_coverage": length / seconds, "ref_coverage": length / seconds}
        result.matches.append(Match(query_id=query, ref_id=reference, score=chance.random(), **times, **coverage))
    return result


def time_in_browser(page: Path) -> list[float]:
    """The median milliseconds of each step."""
    runs = []
    with start_browser("chromium", page.parent) as browser:
        for _ in range(RUNS):
            browser.get("about:blank")
            browser.execute_cdp_cmd("Performance.disable", {})
            browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
            browser.get(page.as_uri())
            spent = [0.0]
            for step in STEPS.values():
                browser.execute_async_script(step + UNTIL_PAINTED)
                metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
                spent += [1000 * metric["value"] for metric in metrics if metric["name"] == "TaskDuration"]
            runs.append([after - before for before, after in pairwise(spent)])
            browser.execute_script(FORGET)
    return [statistics.median(step) for step in zip(*runs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--matches", type=int, nargs="+", default=[50, 5000])
    parser.add_argument("--keep", type=Path, help="a folder in which the videos and pages stay")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        print("| Matches | Files | Writing | Page |", " | ".join(STEPS), "|\n" + "|--:" * (4 + len(STEPS)) + "|")
        for count in arguments.matches:
            result, page = made_up_result(folder, count), folder / f"report-{count}.html"
            start = sum(os.times()[:4])
            write_report(result, page)
            writing, size = f"{sum(os.times()[:4]) - start:.1f} s", f"{page.stat().st_size / 1e6:.1f} MB"
            steps = [f"{milliseconds:.0f} ms" for milliseconds in time_in_browser(page)]
            print("|", " | ".join([f"{count:,}", str(len(result.videos)), writing, size, *steps]), "|", flush=True)
