"""What the default method must find, and must not, with default settings on real footage."""

from functools import partial

import cv2
import numpy as np
import pytest

import vcd_torch
from tests.footage import RATE, clip, write_video

WHOLE = (0, 0, 1, 1)


def bikes():
    return clip("bikes")


def bunny():
    return clip("bigbuckbunny")


def phone(count=120):
    return np.concatenate([clip("carphone_pristine"), clip("carphone_pristine")[::-1]])[:count]


def each(frames, edit):
    return np.stack([edit(np.array(frame), number / RATE) for number, frame in enumerate(frames)])


def resized(frames, width, height):
    return each(frames, lambda frame, _: cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA))


def pasted(frames, under, left, top):
    result = np.array(under[: len(frames)])
    result[:, top : top + frames.shape[1], left : left + frames.shape[2]] = frames
    return result


def turned(frame, degrees, zoom=1.0):
    return cv2.warpAffine(frame, cv2.getRotationMatrix2D((160, 90), -degrees, zoom), (320, 180))


def written(frame, text, at, size=0.8, colour=(255, 255, 255)):
    return cv2.putText(frame, text, at, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1 + (size > 0.6), cv2.LINE_AA)


def branded(frame, time):
    frame[8:50, 8:100], frame[-30:] = (0, 0, 128), (128, 0, 0)
    return written(written(frame, "TV 24", (12, 38)), "markets close higher today", (round(200 - 50 * time), 172))


def slide(*lines):
    frame = np.full((360, 640, 3), 245, np.uint8)
    frame[:60] = (20, 60, 140)
    written(frame, "Quarterly review", (20, 42), 1.2)
    for number, line in enumerate(lines):
        written(frame, line, (40, 120 + 50 * number), 1.0, (0, 0, 0))
    return frame


@pytest.fixture
def compare(tmp_path, device):
    def run(query, *references, rate=RATE, crf=23):
        write = partial(write_video, rate=rate, options={"preset": "veryfast", "crf": str(crf)})
        paths = [write(tmp_path / f"{number}.mp4", frames) for number, frames in enumerate(references)]
        return vcd_torch.compare(write(tmp_path / "q.mp4", query), paths, device=str(device), workers=0)

    return run


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    index = vcd_torch.Index(folder / "index", device="cpu", workers=0)
    index.add([write_video(folder / "bikes.mp4", bikes()), write_video(folder / "bunny.mp4", bunny())])
    return index.folder


@pytest.fixture
def search(library, tmp_path, device):
    return lambda frames, crf=23: vcd_torch.Index(library, device=str(device), workers=0).search(
        write_video(tmp_path / "q.mp4", frames, options={"preset": "veryfast", "crf": str(crf)})
    )


def times(match):
    return match.query_start, match.query_end, match.ref_start, match.ref_end


def assert_times(matches, *expected, within=0.15):
    assert [times(match) for match in matches] == [pytest.approx(row, abs=within) for row in expected]


EDITS = {
    "plain": (lambda f: f, {"mirrored": False, "rotation": 0, "query_region": WHOLE, "ref_region": WHOLE}),
    "mirrored": (lambda f: f[:, :, ::-1], {"mirrored": True, "rotation": 0}),
    "transposed": (lambda f: f.swapaxes(1, 2), {"mirrored": True, "rotation": -90}),
    "quarter turn": (lambda f: np.rot90(f, -1, (1, 2)), {"mirrored": False, "rotation": 90}),
    "any angle": (lambda f: each(f, lambda frame, _: turned(frame, 40)), {"rotation": 40}),
    "cropped": (lambda f: f[:, 18:144, 64:288], {"query_region": WHOLE, "ref_region": (0.2, 0.1, 0.9, 0.8)}),
    "wide bars": (
        lambda f: pasted(f, np.zeros((len(f), 568, 320, 3), np.uint8), 0, 194),
        {"query_region": (0, 0.34, 1, 0.66)},
    ),
    "inset": (
        lambda f: pasted(resized(f, 128, 72), phone(len(f)), 176, 18),
        {"query_region": (0.55, 0.1, 0.95, 0.5), "ref_region": WHOLE},
    ),
    "squeezed": (lambda f: resized(f, 180, 320), {"rotation": 0}),
    "negative": (lambda f: 255 - f, {}),
    "dark": (lambda f: f // 6, {}),
    "tiny": (lambda f: resized(f, 80, 46), {}),
    "branded": (lambda f: each(f, branded), {}),
    "another face": (lambda f: pasted(resized(phone(len(f)), 80, 80), f, 120, 40), {}),
    "zooming": (lambda f: each(f, lambda frame, time: turned(frame, 2 * time, 1 + time / 12)), {}),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_copy_is_found_and_described(search, name):
    edit, facts = EDITS[name]
    (match,) = matches = search(edit(np.concatenate([phone(RATE), bikes()[55:205], phone(RATE)])))
    assert_times(matches, (1, 7, 2.2, 8.2))
    assert match.ref_id.endswith("bikes.mp4") and match.score > 0.9 and match.timing_determined
    assert (match.speed, match.query_coverage, match.ref_coverage) == pytest.approx((1, 0.75, 0.6), abs=0.02)
    for fact, value in facts.items():
        assert getattr(match, fact) == pytest.approx(value, abs=2 if fact == "rotation" else 0.04)


@pytest.mark.parametrize("ink", [0, 255])
def test_a_line_drawing_is_found(compare, ink):
    frames = np.concatenate([bikes()[:RATE], phone()[10:110]])[..., 1]
    lines = each(frames, lambda frame, _: cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, np.ones((3, 3))))
    assert_times(compare((lines ^ (255 - ink))[..., None].repeat(3, 3), phone()), (1, 5, 0.4, 4.4), within=0.3)


def test_a_scene_that_changes_slowly_in_one_corner_is_found_at_its_speed(compare):
    steps, shares = np.divmod(np.linspace(0, 10.99, 30 * RATE)[:, None, None, None], 1)
    keyframes, at = resized(bikes()[:240:20], 40, 24), steps.ravel().astype(int)
    film = pasted((1 - shares) * keyframes[at] + shares * keyframes[at + 1], bunny()[[60] * len(at)], 240, 20)
    assert_times(compare(film[(5 * RATE + np.arange(14 * RATE) * 1.5).astype(int)], film), (0, 14, 5, 26), within=0.5)


@pytest.mark.parametrize("speed", [0.25, 0.8, 1.5, 4, -1])
def test_any_speed_is_measured(search, speed):
    span = min(8, 12 * abs(speed))
    shown = (RATE + np.arange(span * RATE / abs(speed)) * abs(speed)).astype(int)
    (match,) = matches = search(bikes()[shown if speed > 0 else shown[::-1]])
    assert_times(matches, (0, span / abs(speed), 1, 1 + span), within=0.1 + 0.05 * abs(speed))
    assert (match.speed, match.reversed) == (pytest.approx(abs(speed), rel=0.02), speed < 0)


def test_a_compilation_gives_each_source_and_each_cut(search):
    matches = search(np.concatenate([bikes()[150:225], bunny()[25:100], phone(30), bikes()[80:118], bikes()[:60]]))
    assert_times(matches, (0, 3, 6, 9), (3, 6, 1, 4), (7.2, 8.72, 3.2, 4.72), (8.72, 11.12, 0, 2.4))
    assert ["bunny" in match.ref_id for match in matches] == [False, True, False, False]


def test_a_pause_parts_a_copy_in_two_and_is_a_match_of_its_own(search):
    matches = search(bikes()[np.r_[:100, [100] * 75, 100:250]])
    assert_times(matches, (0, 4, 0, 4), (4, 7, 4, 4), (7, 13, 4, 10), within=0.5)
    assert [match.timing_determined for match in matches] == [True, False, True]


def test_two_moments_side_by_side_are_both_found(search):
    matches = search(np.concatenate([bikes()[:100], bikes()[140:240]], axis=2))
    assert_times(sorted(matches, key=lambda match: match.query_region), (0, 4, 0, 4), (0, 4, 5.6, 9.6))


def test_a_long_copy_outlasts_an_inset_of_the_same_reference(compare):
    film = np.concatenate([bikes(), bunny()])
    query = np.array(film[:250])
    query[75:175] = pasted(resized(film[260:360], 128, 72), query[75:175], 176, 18)
    assert_times(compare(query, film), (0, 10, 0, 10), (3, 7, 10.4, 14.4))


def test_a_long_copy_is_one_segment_across_windows_and_still_stretches(compare):
    film = np.concatenate([bikes()[::2], bunny()[[40] * 300], phone(), bunny()])[:, ::2, ::2]
    assert_times(compare(film[12:], film, rate=4), (0, (len(film) - 12) / 4, 3, len(film) / 4))


def test_repeated_content_gives_the_best_alignment(compare):
    film = np.concatenate([bunny()[:75], phone(50), bunny()[:75], bikes()[:75]])
    assert_times(compare(film[125:], film), (0, 6, 5, 11))


def test_a_reference_stored_many_times_is_found_each_time_and_hides_no_other(tmp_path):
    intro = write_video(tmp_path / "intro.mp4", bunny()[25:100]).read_bytes()
    (folder := tmp_path / "references").mkdir()
    for number in range(40):
        (folder / f"{number}.mp4").write_bytes(intro)
    write_video(folder / "other.mp4", bikes())
    query = write_video(tmp_path / "q.mp4", np.concatenate([bunny()[25:100], bikes()[75:150]], axis=2))
    # With so few postings to a lookup, forty copies crowd a cell as thousands would by default.
    matches = vcd_torch.compare(query, folder, config={"search": {"postings": 16}}, workers=0)
    assert len({match.ref_id for match in matches}) == len(matches) == 41


def test_a_shared_intro_is_all_that_matches(compare):
    matches = compare(np.concatenate([bunny()[:75], bikes()]), np.concatenate([bunny()[:75], phone()]))
    assert_times(matches, (0, 3, 0, 3))


def fading_in(frames):
    return np.concatenate(
        [np.zeros_like(frames[:100]), each(frames, lambda f, time: (f * min(time, 1)).astype(np.uint8))]
    )


def word_on_black(word):
    return [written(np.zeros((240, 320, 3), np.uint8), word, (120, 130))] * 100


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (75, 90, 160, 1), np.uint8).repeat(3, 3)


def between_bars(frames):
    return pasted(frames[:, :, 110:210], np.zeros_like(frames), 110, 0)


NO_COPIES = {
    "unrelated": lambda: (bikes(), bunny()),
    "opening on black": lambda: (fading_in(bikes()), fading_in(bunny())),
    "same side bars": lambda: (between_bars(bikes()), between_bars(bunny())),
    "same logo and ticker": lambda: (each(bikes(), branded), each(bunny(), branded)),
    "same ticker, quiet footage": lambda: (each(phone(200), branded), each(bunny()[[9] * 200], branded)),
    "same scene": lambda: (phone()[:55], phone()[65:]),
    "same scene, same logo": lambda: (each(bunny()[:60], branded), each(bunny()[70:], branded)),
    "words on black": lambda: (word_on_black("north"), word_on_black("south")),
    "flat": lambda: (np.full((100, 90, 160, 3), 99, np.uint8),) * 2,
    "noise": lambda: (noise(1), noise(2)),
    "same template": lambda: (
        [slide("Sales rose in May", "Costs fell")] * 100,
        [slide("Staff left in June", "Rents rose")] * 100,
    ),
}


@pytest.mark.parametrize("name", NO_COPIES)
def test_likeness_without_copying_is_not_reported(compare, name):
    assert list(compare(*NO_COPIES[name]())) == []


@pytest.mark.parametrize("crf", [22, 26])
def test_a_shared_ticker_is_no_copy_at_any_quality(compare, crf):
    assert list(compare(*NO_COPIES["same ticker, quiet footage"](), crf=crf)) == []


def test_a_shared_lower_third_is_no_copy(compare):
    def on_air(frame, time):
        frame[126:153], frame[153:] = (160, 0, 0), (0, 0, 128)
        written(frame, "BREAKING NEWS TONIGHT", (10, 147), 0.7)
        return written(frame, "RAIN RETURNS TO THE NORTH AS THE COUNCIL VOTES", (round(60 - 47 * time), 173), 0.62)

    programmes = phone(200), bunny()[[9] * 200], bikes()[[150] * 200]
    assert list(compare(*(each(frames, on_air) for frames in programmes))) == []


@pytest.mark.parametrize(("size", "corner"), [((192, 108), (64, 36)), ((320, 90), (0, 0))])
def test_a_copy_is_found_behind_a_large_inset(search, size, corner):
    assert_times(search(pasted(resized(phone(100), *size), bikes()[100:], *corner)), (0, 4, 4, 8), within=0.3)


def test_a_clean_copy_does_not_run_on_into_a_second_that_is_merely_not_ruled_out(search):
    query = EDITS["another face"][0](np.concatenate([phone(RATE), bikes()[55:205], phone(RATE)]))
    assert_times(search(query, crf=18), (1, 7, 2.2, 8.2))


def test_a_vertical_crop_that_sways_across_the_frame_is_found(compare):
    def reframed(frame, time):
        left = round(109 + 55 * np.sin(0.8 * time))
        return frame[:, left : left + 102]

    assert_times(compare(resized(each(phone(200), reframed), 180, 320), phone(200)), (0, 8, 0, 8))


def after_an_intro(presenter):
    return np.concatenate([bikes()[100:150], pasted(presenter, bunny()[[9] * len(presenter)], 130, 60)])


def test_another_take_after_a_shared_intro_is_no_part_of_the_copy(compare):
    takes = np.split(resized(phone(150), 110, 82), 2)
    assert_times(compare(*map(after_an_intro, takes)), (0, 2, 0, 2), within=0.6)


def test_a_copy_lasts_through_a_quiet_shot_after_a_lively_one(compare):
    original = after_an_intro(resized(phone(150), 32, 24))
    assert_times(compare(resized(original, 240, 136), original), (0, 8, 0, 8))


@pytest.mark.parametrize("shown", range(3))
def test_a_still_is_decided_by_its_picture(compare, shown):
    slides = [slide("Sales rose in May", "Costs fell"), slide("Staff left in June", "Rents rose"), slide("Thank you")]
    query = np.concatenate([phone(50), resized([slides[shown]] * 150, 320, 180), phone(50)])
    (match,) = matches = compare(query, np.repeat(slides, 75, axis=0))
    assert_times(matches, (2, 8, 3 * shown, 3 * shown + 3))
    assert not match.timing_determined


def test_a_photo_is_found_under_a_logo(compare):
    (match,) = compare([written(np.array(bunny()[50]), "TV", (10, 30))] * 75, bunny()[[50] * 75])
    assert not match.timing_determined


def test_a_slide_is_found_inside_a_border(compare):
    shown = slide("Sales rose in May", "Costs fell")
    (match,) = compare([np.pad(shown, ((90, 90), (100, 100), (0, 0)))] * 75, [shown] * 75)
    assert match.query_region == pytest.approx((0.12, 0.17, 0.88, 0.83), abs=0.03)


@pytest.mark.parametrize("frames", [lambda: bunny()[[50]], lambda: word_on_black("north")], ids=["one frame", "word"])
def test_a_video_of_one_picture_matches_itself(compare, frames):
    (match,) = compare(frames(), frames())
    assert (match.query_coverage, match.ref_coverage, match.timing_determined) == (1, 1, False)


def test_an_inset_of_a_fifth_of_the_width_is_found(compare):
    under = resized(phone(100), 960, 540)
    (match,) = compare(pasted(resized(bikes()[50:150], 192, 108), under, 700, 60), bikes())
    assert (match.query_start, match.query_end, match.ref_start) == pytest.approx((0, 4, 2), abs=0.5)


def test_an_inset_is_found_though_many_references_resemble_what_lies_around_it(compare):
    query = pasted(resized(bikes()[150:200], 144, 80), phone()[:50], 168, 8)
    other_moments = [phone()[start : start + 50] for start in range(56, 70)]
    assert_times(compare(query, bikes(), *other_moments), (0, 2, 6, 8), within=0.3)


@pytest.mark.parametrize("is_same", [True, False])
def test_a_copy_takes_in_the_still_after_it_only_if_that_is_the_same(compare, is_same):
    def ending(*lines):
        return np.concatenate([bikes()[:100], resized(slide(*lines)[None], 320, 180).repeat(100, 0)])

    lines = "Sales rose in May", "Costs fell by a third", "Staff stayed level"
    other = "Sales sank in June", "Rent grew by a tenth", "Stock stayed small"
    (match,) = compare(ending(*lines if is_same else other), ending(*lines))
    assert (match.query_start, match.query_end) == pytest.approx((0, 8 if is_same else 4), abs=0.3)


@pytest.mark.parametrize("size", [(64, 36), (320, 16), (24, 180)])
def test_a_tiny_video_that_hardly_moves_matches_its_plain_copy(compare, size):
    frames = bunny()[[60] * 100].copy()
    for number, frame in enumerate(frames):
        frame[80:100, 100 + number : 115 + number] = 255
    (match,) = compare(resized(frames, *size), resized(frames, *size))
    assert (match.query_start, match.query_end, match.ref_start) == pytest.approx((0, 4, 0), abs=0.3)
