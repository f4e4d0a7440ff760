"""The data that the page's scripts read."""

from base64 import b64encode
from collections import defaultdict
from itertools import count
from pathlib import Path, PurePath
from typing import Any

from vcd_torch.report.files import absence
from vcd_torch.report.findings import describe_findings
from vcd_torch.report.pictures import Pictures
from vcd_torch.report.text import shown
from vcd_torch.results import Duplicates, Match, Matches, Problem, Video


def describe(result: Matches | Duplicates, pictures: Pictures) -> dict[str, Any]:
    """Videos and frames are listed once each, and named elsewhere by their place in those lists."""
    numbers: dict[str, int] = defaultdict(count().__next__)  # so that videos that nothing names take no room
    frames: dict[bytes, int] = {}

    def describe_match(number: int, match: Match) -> dict[str, Any]:
        sides: list[dict[str, Any]] = [
            {"video": numbers[name], "start": round(start, 3), "end": round(end, 3), "region": _rounded(*region)}
            for name, start, end, region in (
                (match.query_id, match.query_start, match.query_end, match.query_region),
                (match.ref_id, match.ref_start, match.ref_end, match.ref_region),
            )
        ]
        for role, planned in enumerate(pictures.plan.sides.get(number, ())):
            sides[role]["moments"], sides[role]["axis"] = _rounded(*planned.moments), _rounded(*planned.axis)
            jpegs = pictures.frames.get((number, role), [])
            sides[role]["frames"] = [frames.setdefault(jpeg, len(frames)) for jpeg in jpegs]
        matrix = pictures.matrices.get(number)
        return {
            "query": sides[0],
            "ref": sides[1],
            "score": round(match.score, 4),
            "edits": match.edits(),
            "reversed": match.reversed,
            "still": not match.timing_determined,
            "matrix": None if matrix is None else b64encode(matrix.numpy().tobytes()).decode(),
        }

    matches = [describe_match(number, match) for number, match in enumerate(result.matches)]
    findings = describe_findings(result, numbers) if isinstance(result, Duplicates) else None
    return {
        "checked": len(result.videos),
        "videos": [_describe_video(result.videos[name], pictures) for name in numbers],
        "matches": matches,
        "findings": findings,
        "skipped": [*map(_describe_problem, result.skipped)],
        "damaged": [*map(_describe_problem, result.damaged)],
        "frames": [b64encode(jpeg).decode() for jpeg in frames],
    }


def _describe_video(video: Video, pictures: Pictures) -> dict[str, Any]:
    missing = absence(video)
    return {
        "id": shown(video.id),
        "name": shown(PurePath(video.id).name or video.id),
        "duration": round(video.duration, 3),
        "width": video.width,
        "height": video.height,
        "size": video.size,
        "damage": video.damage,
        "url": None if missing else Path(video.location).as_uri(),
        "notDecoded": pictures.not_decoded.get(video.id, missing),
        "fromIndex": video.id in pictures.from_index,
    }


def _describe_problem(problem: Problem) -> dict[str, str]:
    return {"path": shown(problem.path), "reason": shown(problem.reason)}


def _rounded(*values: float) -> list[float]:
    return [round(value, 4) for value in values]
