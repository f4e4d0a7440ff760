"""What one file holds, beside its frames, that another lacks."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from vcd_torch.duplicates.sound import TimeMap, own_seconds
from vcd_torch.duplicates.verdict import Extra
from vcd_torch.results.review import Span
from vcd_torch.video.contents import Contents

# Tags that describe the encoding, which every muxer writes anew.
_TECHNICAL = re.compile(
    r"(.*[._])?(encoder|encoded_by|encoder_options|software|isft|major_brand|minor_version|compatible_brands"
    r"|handler_name|vendor_id|language|duration|bps|number_of_\w+|statistics_\w+|variant_bitrate|service_\w+"
    r"|deviceconformancetemplate|isvbr|wmfsdk\w+|full-frame-rate-playback-intent|aspect_ratio_[xy]|hw|te_is_reencode)"
)
# In order of trust: Apple's survives an export, which sets `creation_time` anew.
_TIME_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "creation_time", "date", "date_utc")
_CAMERA_TAG = re.compile(r"(com\.(apple|android)\..*|make|model|firmware)")
_DEGREES = re.compile(r"([+-]\d+\.?\d*)([+-]\d+\.?\d*)")
# Containers round these differently.
_SAME_PLACE, _SAME_SECOND = 2e-4, 1.5


def find_extras(
    own: Contents, other: Contents, time_maps: Sequence[TimeMap], retimed: bool, span: Span | None = None
) -> list[Extra]:
    """`time_maps` are the ways in which the other file's sound may follow this one's frames.

    With a `span`, only the sound of those seconds counts.
    """
    extras = list(_sound(own, other, time_maps, retimed, span))
    extras += [Extra(words, ("tracks",)) for digest, words in own.streams.items() if digest not in other.streams]
    if not all(_has_chapter(other, time_maps[0](start), title) for start, title in own.chapters):
        extras.append(Extra("chapters", ("tracks",)))
    return extras + [Extra(words, ("tags",)) for words in dict.fromkeys(_tags(own.tags, other.tags))]


def tracks_of(contents: Contents) -> tuple[str, ...]:
    """In words, to choose by."""
    sound = [
        f"{ {1: 'mono', 2: 'stereo'}.get(track.channels, f'{track.channels}-channel') } sound"
        + (f" ({track.language})" if track.language not in ("", "und") else "")
        for track in contents.sound
    ]
    video = [f"{contents.frame_rate:.4g} fps"] * bool(contents.frame_rate) + ["HDR"] * contents.is_hdr
    return *video, *(sound or ["no sound"]), *contents.streams.values(), *["chapters"] * bool(contents.chapters)


def time_taken(tags: Mapping[str, str]) -> float | None:
    """In seconds since 1970. Writers without a clock leave 1904 or 1970."""
    for name in _TIME_TAGS:
        with suppress(KeyError, ValueError):
            moment = datetime.fromisoformat(tags[name])
            if (seconds := moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) > 86400:
                return seconds
    return None


def _sound(
    own: Contents, other: Contents, time_maps: Sequence[TimeMap], retimed: bool, span: Span | None
) -> Iterator[Extra]:
    for number, track in enumerate(own.sound):
        kinds = ("sound", "tracks") if number else ("sound",)
        where = f" in track {number + 1}{track.language and f' ({track.language})'}" if len(own.sound) > 1 else ""
        if seconds := own_seconds(track, other.sound, time_maps, retimed, span):
            yield Extra(f"{max(seconds, 0.1):.1f} s of sound{where}", kinds, seconds)
        elif track.damaged and len(other.sound) <= number:  # another decoder may yet make something of it
            yield Extra(f"damaged sound{where}", kinds, 0.0)


def _has_chapter(contents: Contents, start: float, title: str) -> bool:
    return any(title == name and abs(max(start, 0) - at) < _SAME_SECOND for at, name in contents.chapters)


def _tags(own: Mapping[str, str], other: Mapping[str, str]) -> Iterator[str]:
    """Containers name one tag differently, so a value counts as kept under any name."""
    taken, theirs = time_taken(own), time_taken(other)
    # A later time is that of making the copy.
    if taken is not None and (theirs is None or taken < theirs - _SAME_SECOND):
        yield "the time taken" if theirs is None else "an earlier time taken"
    values = {value.strip() for value in other.values()}
    places = [place for name, value in other.items() if (place := _place(name, value))]
    for full_name, value in own.items():
        name = re.sub(r"-[a-z]{3}$", "", full_name)  # the tag's language
        if not value.strip() or value.strip() in values or _TECHNICAL.fullmatch(name):
            continue
        if place := _place(name, value):
            if all(math.dist(place, known) > _SAME_PLACE for known in places):
                yield "the place taken"
        elif name not in _TIME_TAGS or (name != "creation_time" and time_taken({name: value}) is None):
            yield "the camera's tags" if _CAMERA_TAG.fullmatch(name) else f"the tag {name}"


def _place(name: str, value: str) -> tuple[float, float] | None:
    """Latitude and longitude, from ISO 6709."""
    degrees = _DEGREES.match(value) if "location" in name else None
    return (float(degrees[1]), float(degrees[2])) if degrees else None
