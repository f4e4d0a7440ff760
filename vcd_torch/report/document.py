"""The data that the page's scripts read: matches, and what `dedup` found."""

import hashlib
import os
import re
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path, PurePath
from typing import Any

from vcd_torch.duplicates.choices import CHOSEN
from vcd_torch.report.files import absence
from vcd_torch.report.pictures import Pictures
from vcd_torch.report.retouching import Retouching
from vcd_torch.results import Duplicates, Group, Match, Matches, Problem, Relation, Repeats, SharedPart
from vcd_torch.results.duplicates import Holdings
from vcd_torch.results.review import FORMAT, File, Mark, Marks
from vcd_torch.results.rows import csv_lines, match_rows

# Controls, marks that reorder the text around them, and the surrogates that stand for bytes that are not UTF-8.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_EVIDENCE = 6


def shown(text: str) -> str:
    """With escapes for what would be invisible or misleading."""
    return _UNSEEN.sub(_escape, text)


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code & 0xFF:02x}" if code < 0x100 or 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"


def describe(
    result: Matches | Duplicates, pictures: Pictures, retouching: Retouching, renamed: Mapping[str, str]
) -> dict[str, Any]:
    """Videos and frames are listed once each, and named elsewhere by their place in those lists."""
    numbers: dict[str, int] = defaultdict(count().__next__)  # so that videos that nothing names take no room
    frames: dict[bytes, int] = defaultdict(count().__next__)
    videos = result.videos | {new: result.videos[new]._replace(id=old) for new, old in renamed.items()}
    lines = csv_lines(
        match_rows(replace(one, ref_id=renamed[one.ref_id]) if one.ref_id in renamed else one for one in result.matches)
    )
    confirmed, repeated = Marks(result.review.right), set[Mark]()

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
            sides[role]["frames"] = [frames[jpeg] for jpeg in pictures.frames.get((number, role), [])]
        matrix, drawn = pictures.matrices.get(number), pictures.spectrograms.get(number)
        repeated.update(marks := confirmed.on(match, videos[match.query_id], videos[match.ref_id]))
        return {
            "query": sides[0],
            "ref": sides[1],
            "score": round(match.score, 4),
            "edits": match.edits(),
            "retouching": retouching.get(number),
            "signal": match.signal,
            "sound": drawn and {"shares": drawn.shares, "frames": [frames[jpeg] for jpeg in drawn.jpegs]},
            "reversed": match.reversed,
            "still": not match.timing_determined,
            "matrix": None if matrix is None else b64encode(matrix.numpy().tobytes()).decode(),
            "mark": "right" if marks else None,
        }

    def describe_video(name: str) -> dict[str, Any]:
        video, path = result.videos[name], PurePath(_near(name, here))
        missing, own = absence(video), holdings.get(name) or Holdings(File.of(videos[name]))
        described = {
            "id": shown(_near(name, here)),
            "name": shown(path.name or name),
            "folder": shown(_near(name, here).removesuffix(path.name or name)),
            "duration": round(video.duration, 3),
            "width": video.width,
            "height": video.height,
            "size": video.size or own.file.size,
            "damage": video.damage,
            "url": None if missing else Path(video.location).as_uri(),
            "notDecoded": pictures.not_decoded.get(name, missing),
            "fromIndex": name in pictures.from_index,
            "file": vars(own.file),
        }
        if name in pictures.covers:
            described["frames"] = [frames[pictures.covers[name]]]
        if isinstance(result, Duplicates):
            described |= {kind: [*map(shown, getattr(own, kind))] for kind in ("tracks", "beside", "lacks")}
            described |= {"modified": video.modified_ns // 10**6, "mustStay": own.must_stay}
            described["isLink"] = os.path.islink(own.file.path)  # noqa: PTH114 - it never raises
        return described

    here, holdings = Path.cwd(), result.holdings if isinstance(result, Duplicates) else {}
    matches = [describe_match(number, match) for number, match in enumerate(result.matches)]
    findings = describe_findings(result, numbers) if isinstance(result, Duplicates) else None
    if isinstance(result, Repeats):
        findings = describe_repeats(result, numbers)
    checked, matched = _checked(result), numbers if findings else {match.query_id for match in result.matches}
    described = [*map(describe_video, numbers)]
    earlier = replace(result.review, right=[mark for mark in result.review.right if mark not in repeated])
    return {
        "id": _identity(described, matches, findings and findings["groups"]),
        "made": round(time.time() * 1000),
        "bySound": result.by_sound if isinstance(result, Duplicates) else result.sound,
        "checked": len(checked),
        "unmatched": [shown(_near(name, here)) for name in checked if name not in matched],
        "videos": described,
        "matches": matches,
        "findings": findings,
        "skipped": [*map(_describe_problem, result.skipped)],
        "damaged": [*map(_describe_problem, result.damaged)],
        "csv": [line.encode(errors="backslashreplace").decode() for line in lines],
        "earlier": {"vcd_decisions": FORMAT} | asdict(earlier),
        "frames": [b64encode(jpeg).decode() for jpeg in frames],
    }


def _checked(result: Matches | Duplicates) -> list[str]:
    """Of a search, the queries."""
    if isinstance(result, Duplicates | Repeats):
        return list(result.videos)
    queries = {match.query_id for match in result}
    references = {match.ref_id: result.videos[match.ref_id] for match in result} | result.references
    return [name for name, video in result.videos.items() if name in queries or references.get(name) is not video]


def _near(name: str, here: Path) -> str:
    """Without the folders that lead to the working directory, which all paths share."""
    return name.removeprefix(f"{here}{os.sep}")


def _identity(videos: list[dict[str, Any]], matches: list[dict[str, Any]], groups: Any) -> str:
    """The browser keeps marks under it. So it stays the same when a run is repeated, and changes with the result."""
    sides = [
        (side["video"], round(side["start"]), match["mark"])
        for match in matches
        for side in (match["query"], match["ref"])
    ]
    return hashlib.sha256(ascii([[video["file"] for video in videos], sides, groups]).encode()).hexdigest()[:32]


def _describe_problem(problem: Problem) -> dict[str, str]:
    return {"path": shown(problem.path), "reason": shown(problem.reason)}


def _rounded(*values: float) -> list[float]:
    return [round(value, 4) for value in values]


def describe_findings(result: Duplicates, numbers: Mapping[str, int]) -> dict[str, Any]:
    """Videos are given by their `numbers`, and matches by their place in the result."""
    involving: dict[str, list[tuple[int, str, float, float]]] = defaultdict(list)
    for number, match in sorted(enumerate(result.matches), key=lambda entry: -_seconds(entry[1])):
        involving[match.query_id].append((number, match.ref_id, match.query_start, match.query_end))
        involving[match.ref_id].append((number, match.query_id, match.ref_start, match.ref_end))

    def evidence(
        video: str, others: Collection[str], start: float = 0.0, end: float = float("inf"), by_sound: bool = False
    ) -> list[int]:
        """The matches between this stretch of the video and the others, longest first."""
        found = (n for n, other, low, high in involving[video] if other in others and low < end and high > start)
        return list(dict.fromkeys(n for n in found if (result.matches[n].signal == "sound") == by_sound))[
            :_MOST_EVIDENCE
        ]

    # A file may have been matched through a duplicate of the one that a finding names.
    groups = [{group.keep, *group.duplicates, *group.versions} for group in result.groups]
    twins = {name: names for names in groups for name in names}

    def between(video: str, other: str) -> list[int]:
        return evidence(video, [other]) or evidence(video, twins.get(other, ()))

    def describe_group(group: Group) -> dict[str, Any]:
        def files(reasons: Mapping[str, str]) -> list[dict[str, Any]]:
            return [
                {
                    "video": numbers[name],
                    "reason": shown(reason),
                    "evidence": between(name, group.keep),
                    "chosen": reason.startswith(CHOSEN),
                }
                for name, reason in reasons.items()
            ]

        return {
            "keep": numbers[group.keep],
            "duplicates": files({name: group.reasons.get(name, "") for name in group.duplicates}),
            "versions": files(group.versions),
            "freed": group.freed,
        }

    def describe_relation(relation: Relation) -> dict[str, Any]:
        return vars(relation) | {
            "video": numbers[relation.video],
            "source": numbers[relation.source],
            "detail": "" if relation.detail == "none" else shown(relation.detail),
            "evidence": between(relation.video, relation.source),
        }

    def describe_part(part: SharedPart) -> dict[str, Any]:
        members = {twin for name, _, _ in part.appearances for twin in twins.get(name, [name])}
        appearances = [
            {
                "video": numbers[name],
                "start": start,
                "end": end,
                "evidence": evidence(name, members, start, end, part.kind == "sound")[:1],
            }
            for name, start, end in part.appearances
        ]
        return {"kind": part.kind, "appearances": appearances}

    return {
        "groups": [*map(describe_group, result.groups)],
        "contained": [*map(describe_relation, result.contained)],
        "derived": [*map(describe_relation, result.derived)],
        "scenes": [*map(describe_relation, result.scenes)],
        "shared": [*map(describe_part, result.shared)],
        "sound": [*map(describe_part, result.sound)],
        "exact": result.exact,
        "leaks": len(result.leaks),
        "leaksThatStay": len(result.leaks_that_stay),
    }


def describe_repeats(result: Repeats, numbers: Mapping[str, int]) -> dict[str, Any]:
    """As shared parts. A first airing has no match of its own, and takes that of the second."""
    later = (airing for group in result.groups for airing in group[1:])
    evidence = {airing: number for number, airing in enumerate(later)}
    parts = [
        {
            "kind": "repeat",
            "appearances": [
                airing._asdict() | {"video": numbers[airing.video], "evidence": [evidence[group[at or 1]]]}
                for at, airing in enumerate(group)
            ],
        }
        for group in result.groups
    ]
    return describe_findings(Duplicates(), numbers) | {"shared": parts, "repeats": True}


def _seconds(match: Match) -> float:
    return match.query_end - match.query_start
