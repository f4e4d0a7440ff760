import io
import math
import os
import statistics
from base64 import b64decode

import av
import numpy as np
import pytest

from tests.duplicates.made import SOUND_RATE, tune, write, write_audio
from tests.footage import RATE, clip
from tests.report.made import absent, collection, match, on_disk, result_of, thumbnails_of
from tests.report.page import DOWN, END, UP
from vcd_torch.results import Duplicates, Problem, Region, Relation, Video


def test_a_match_shows_its_evidence(page, original):
    gone = original._replace(id="gone.mp4", location="/nowhere/gone.mp4")
    copy = match(original, gone, (2, 6), (1, 9), 0.87, speed=2, query_region=Region(0.5, 0.25, 1, 0.75))
    page.open(result_of([copy], original, gone), lambda _: thumbnails_of(clip("bikes", 160, 90)))

    assert page.texts(".edits li") == ["speed 2.00x", "fills 25% of the frame", "overlays and colours not compared"]
    assert page.texts(".score strong") == ["0.87"]
    assert page.texts(".timelines strong") == ["0:02.0\N{EN DASH}0:06.0", "0:01.0\N{EN DASH}0:09.0"]
    assert page.texts(".note") == ["", "Thumbnails from the index: the file is no longer there."]
    assert not page.find(".play").is_enabled()
    assert [page.find(f".screen.{role} img").get_property("naturalWidth") for role in ("query", "ref")] == [160, 32]
    frame, region = page.find(".frame").rect, page.find(".region").rect
    assert region["x"] - frame["x"] == pytest.approx(frame["width"] / 2, abs=2)
    assert region["y"] - frame["y"] == pytest.approx(frame["height"] / 4, abs=2)
    page.find(".moment").click()
    assert page.texts(".time") == ["0:02.5", "0:02.0"]


def test_the_line_is_drawn_over_the_bright_cells(page, original):
    page.open(result_of([match(original, original, (1, 5), (1, 5))], original))
    greens = page.run("""
        const canvas = document.querySelector("canvas"), line = document.querySelector(".plot line");
        const { width, height, data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const [x1, y1, x2, y2] = ["x1", "y1", "x2", "y2"].map(name => parseFloat(line.getAttribute(name)) / 100);
        const green = (x, y) => data[4 * (Math.floor(y * height) * width + Math.floor(x * width)) + 1];
        return [0, 0.25, 0.5, 0.75, 1].map(share => green(x1 + share * (x2 - x1), y1 + share * (y2 - y1)));
    """)
    assert min(greens) > 230


@pytest.mark.parametrize(("step", "edits"), [(2, {"speed": 2}), (-3, {"speed": 3, "reversed": True})])
def test_playback_keeps_both_in_step_and_stops_at_the_end(page, original, tmp_path, step, edits):
    query = on_disk(tmp_path / "query.mp4", clip("bikes", 160, 90)[2 * RATE :][::step])
    last = 2 + 1.5 * step if step > 0 else 10 + 1.5 * step
    first = last - 1.5 * step
    page.open(result_of([match(query, original, (0, 1.5), sorted([first, last]), **edits)], query, original))
    page.wait(page.find(".play").is_enabled)
    page.run("""
        window.seen = [];
        const [a, b] = document.querySelectorAll("video");
        setInterval(() => a.paused || seen.push([a.currentTime, b.currentTime]), 20);
    """)
    page.find(".moment").click()
    page.find("#list").send_keys(" ")
    page.wait(lambda: page.texts(".play") == ["Play both"])

    assert statistics.median(abs(b - first - step * a) for a, b in page.run("return seen")) < 0.6
    ends = [page.find(f".{role} video").get_property("currentTime") for role in ("query", "ref")]
    assert ends == pytest.approx([1.5, last], abs=0.05)


def test_playback_counts_from_the_first_frame_whatever_its_timestamp(page, original, tmp_path):
    def start_late(stream):
        stream.container.container_options["output_ts_offset"] = "7"

    query = on_disk(tmp_path / "late.mkv", clip("bikes", 160, 90)[:50], prepare=start_late)
    page.open(result_of([match(query, original, (0, 2), (0, 2))], query, original))
    page.wait(page.find(".play").is_enabled)
    assert [page.find(f".{role} video").get_property("currentTime") for role in ("query", "ref")] == [8, 1]


def test_a_file_that_the_browser_cannot_play_keeps_its_stored_frames(page, original, tmp_path):
    query = on_disk(tmp_path / "query.avi", clip("bikes", 160, 90)[:50], codec="ffv1")
    page.open(result_of([match(query, original, (0, 2), (0, 2))], query, original))
    page.wait(lambda: "cannot play" in page.find(".note").text)
    assert page.find(".query img").is_displayed()
    assert not page.find(".play").is_enabled()


def test_any_name_stays_text_and_its_file_plays(page, original, tmp_path):
    name = os.fsdecode(b"<img src=x onerror=alert(1)> <!--<script> \"'$data #1 100%25?\n\xe9.mp4")
    query = on_disk(tmp_path / name, clip("bikes", 160, 90)[:50])._replace(id=f"</script>/{name}")
    problems = {"skipped": [Problem("<b>\u202e4pm.exe", "</script>")], "damaged": [Problem("<i>", "lost frames")]}
    page.open(result_of([match(query, original, (0, 2), (0, 2))], query, original, **problems))
    page.wait(page.find(".play").is_enabled)
    page.run("for (const notice of document.querySelectorAll('details')) notice.open = true")

    assert page.texts(".query .path") == ["</script>/"]
    assert page.texts(".query .name") == [name[:-6] + r"\x0a\xe9.mp4"]
    page.wait(lambda: page.texts(".notice li") == [r"<b>\u202e4pm.exe </script>", "<i> lost frames"])
    assert page.texts("b, i, img[onerror]") == []


def test_the_policy_lets_nothing_else_load(page, tmp_path):
    (tmp_path / "other.js").write_text("window.ran = true")
    page.open(result_of([]))
    refused = page.browser.execute_async_script("""
        document.addEventListener("securitypolicyviolation", event => arguments[0](event.originalPolicy));
        document.head.append(Object.assign(document.createElement("script"), { src: "other.js" }));
    """)
    assert refused.startswith("default-src 'none';")
    assert "http" not in refused
    assert page.run("return window.ran") is None
    assert page.browser.get_log("browser")


def test_5000_matches_are_sorted_filtered_and_walked_with_few_elements(page):
    source, videos = absent("source.mp4"), [absent(f"upload {number}.mp4") for number in range(5000)]
    matches = [
        match(video, source, (0, 2 + number % 50), (0, 2 + number % 50), number / 5000, mirrored=number % 10 == 0)
        for number, video in enumerate(videos)
    ]
    page.open(result_of(matches, source, *videos))

    def state():
        assert page.run("return document.querySelectorAll('*').length") < 900
        assert page.texts("[aria-selected=true] strong .base") == page.texts(".query .name")
        return *page.texts("#count"), *page.texts(".query .name")

    assert state() == ("5,000 matches", "upload 4999.mp4")
    page.choose("#sort", "Query name")
    page.find("#list").send_keys(DOWN, DOWN)
    assert state() == ("5,000 matches", "upload 2.mp4")
    page.find("#list").send_keys(END, UP)
    assert state() == ("5,000 matches", "upload 4998.mp4")
    page.choose("#edit", "Mirrored")
    page.find("#score").send_keys("0.5")
    page.find("#length").send_keys("42")
    assert state() == ("51 of 5,000 matches", "upload 2490.mp4")  # its score is shown as 0.50
    page.find("#search").send_keys("SOURCE 399")
    assert state() == ("1 of 5,000 matches", "upload 3990.mp4")
    page.find("#search").send_keys("x")
    assert state() == ("0 of 5,000 matches",)


def test_each_finding_of_dedup_leads_to_its_evidence(page):
    page.open(collection())
    assert "2 leaks, of which 1 cannot" in page.find("header").text
    assert page.texts("#totals dd") == ["506", "2", "10.5 MB"]
    assert page.texts(".badge") == ["1", "1", "1", "1", "505"]
    assert page.texts(".label") == ["Keeper", "Stays too", "To remove", "To remove"]
    assert page.texts(".remark")[1:] == ["only it has 60.0 s of sound", "lower resolution", "the same bytes"]
    assert page.texts(".name") == ["dub.mp4", "master.mp4"]
    page.press("Evidence", 2)
    assert page.texts(".name") == ["master.mp4", "twin.mp4"]
    assert page.texts(".screen .role") == ["Keeper", "Duplicate"]
    page.press("Contained")
    assert page.texts(".name") == ["clip.mp4", "twin.mp4"]
    assert page.texts(".screen .role") == ["Clip", "Source"]
    assert page.texts("#count, .figure") == ["1 pair", "8.0 s"]
    assert page.texts(".remark") == [
        "",
        "Shared from 0:10.0 to 0:20.0; this file is to be removed, and master.mp4 stays in its place",
    ]
    page.press("Derived")
    assert page.texts(".name") == ["reaction.mp4", "master.mp4"]
    page.press("Shared")
    assert page.texts("h2") == ["500 videos share an intro", "5.0 s in common"]
    page.press("List more")
    assert len(page.texts(".file")) == 108


def test_another_moment_of_a_scene_is_listed_though_nothing_matches(page):
    videos = {name: absent(name) for name in ("train.mp4", "test.mp4")}
    scene = Relation("train.mp4", "test.mp4", 3, 4, "another moment of the same scene")
    page.open(Duplicates(scenes=[scene], leaks=["train.mp4"], videos=videos))
    assert page.texts("h2") == ["Another moment of one scene"]
    assert page.texts(".path") == ["train.mp4", "test.mp4"]
    assert page.texts(".remark")[1] == "The scene shows from 0:03.0 to 0:04.0"


@pytest.mark.parametrize(("kind", "heading"), [(result_of, "No copies found"), (Duplicates, "No duplicates found")])
def test_an_empty_result_says_what_was_not_checked(page, kind, heading):
    result = kind(matches=[], skipped=[Problem("a.mp4", "the file is empty")])
    result.videos["b.mp4"] = absent("b.mp4")
    page.open(result)
    assert page.find("#empty").text == f"{heading}\n1 video was checked. Skipped files were not checked."
    assert page.texts("#problems summary") == ["1 file was skipped", "1 video has no match"]
    assert not page.find("#results").is_displayed()


def test_a_narrow_window_needs_no_sideways_scrolling(page):
    long = absent("folder/" * 20 + "name" * 50 + ".mp4")
    with page.narrowed(360, 700):
        for result in (collection(), result_of([match(long, long, (0, 5), (9, 14))], long)):
            page.open(result)
            assert page.run("return document.documentElement.scrollWidth") <= 360
            assert page.run(
                "return [...document.querySelectorAll('.files')].every(f => f.scrollHeight <= f.clientHeight)"
            )


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_the_stored_frames_stay_the_evidence_until_the_chosen_moment_is_played(page, original):
    page.open(result_of([match(original, original, (0, 10), (0, 10))], original))
    page.wait(page.find(".play").is_enabled)
    page.run("document.querySelectorAll('.moment')[3].click()")
    assert page.texts(".live") == []
    page.run("const a = document.querySelector('video'); a.onplay = () => (window.from = a.currentTime)")
    page.press("Play both")
    page.wait(lambda: len(page.texts(".live")) == 2)
    assert page.run("return from") == pytest.approx(7, abs=0.5)
    page.find(".moment").click()
    assert page.texts(".live") == []


def test_a_narrow_window_plays_in_view(page, original):
    with page.narrowed(420, 700):
        page.open(result_of([match(original, original, (0, 10), (0, 10))], original))
        page.wait(page.find(".play").is_enabled)
        page.find("#list").send_keys(" ")
        boxes = page.run("return [...document.querySelectorAll('.stage')].map(s => s.getBoundingClientRect().toJSON())")
        assert 0 <= boxes[0]["top"] < boxes[1]["bottom"] <= 700


@pytest.mark.parametrize(("size", "count", "words"), [((160, 90), 25, "lasts 1.0 s"), ((96, 96), 50, "is 96\xd796")])
def test_a_replaced_file_is_not_played(page, original, tmp_path, size, count, words):
    query = on_disk(tmp_path / "query.mp4", clip("bikes", 160, 90)[:50])
    page.open(result_of([match(query, original, (0, 2), (0, 2))], query, original))
    on_disk(tmp_path / "query.mp4", clip("bigbuckbunny", *size)[:count])
    page.browser.refresh()
    page.wait(lambda: f"{words} now, so it was replaced" in page.find(".note").text)
    assert not page.find(".play").is_enabled()


def test_lengths_are_the_references_and_filters_go_by_what_is_shown(page):
    slow, fast, none, source = (absent(name) for name in ("a/slow.mp4", "b/fast.mp4", "none.mp4", "source.mp4"))
    matches = [match(slow, source, (0, 12), (0, 6), 0.99, speed=0.5), match(fast, source, (0, 10), (30, 49.96), 0.996)]
    page.open(result_of(matches, slow, fast, none, source))
    assert page.texts("#totals dd") == ["3", "2", "1", "26.0 s"]
    page.find(".plain summary").click()
    page.wait(lambda: page.texts(".plain li") == ["none.mp4"])
    page.choose("#sort", "Longest")
    assert (page.texts(".row strong"), page.texts("h2")) == (["fast.mp4b/", "slow.mp4a/"], ["20.0 s copied"])
    page.find("#score").send_keys("1")
    page.find("#length").send_keys("20")
    assert page.texts("#count") == ["1 of 2 matches"]


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_after_back_the_list_still_fits_the_controls(page, tmp_path):
    page.open(collection())
    page.press("All matches")
    page.find("#search").send_keys("episode 49")
    count = page.texts("#count")
    (tmp_path / "other.html").write_text("<p>")
    page.browser.get((tmp_path / "other.html").as_uri())
    for go in (page.browser.back, page.browser.refresh):
        go()
        assert (page.find("#search").get_property("value"), page.texts("#count")) == ("episode 49", count)
    assert count == ["15 of 505 matches"]


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_a_match_by_sound_is_heard_and_shows_two_like_spectrograms(page, tmp_path):
    song, video = tune(1, 6), tmp_path / "dance.mkv"
    write(
        video, clip("bikes", 160, 90)[:100], [tune(2), song[:, 2 * SOUND_RATE :]], codec=("libopus", "stereo", 48_000)
    )
    write_audio(audio := tmp_path / "song.wav", song, round(SOUND_RATE / 1.25))
    query, reference = Video("dance", 4.0, 160, 90, location=str(video)), Video("song", 7.5, 0, 0, location=str(audio))
    heard = match(query, reference, (0, 4), (2.5, 7.5), signal="sound", speed=1.25, pitch=12 * math.log2(1.25))
    page.open(result_of([heard], query, reference))
    jpegs = [
        b64decode(url.split(",")[1])
        for url in page.run("return [...document.querySelectorAll('.strip img')].map(i => i.src)")
    ]
    pictures = [next(av.open(io.BytesIO(jpeg)).decode()).to_ndarray(format="gray").ravel() for jpeg in jpegs]
    assert np.corrcoef(pictures)[0, 1] > 0.85

    page.wait(page.find(".play").is_enabled)
    assert page.texts(".note, .matrix") == ["", ""]
    for choice, muted in (("Hear the first", [False, True]), ("Hear the second", [True, False])):
        page.choose(".listen", choice)
        assert page.run("return [...document.querySelectorAll('video')].map(video => video.muted)") == muted
