import shutil

from tests.duplicates.made import SOUND_RATE, tune, write, write_audio
from tests.footage import clip
from vcd_torch import dedup
from vcd_torch.api.records import as_rows


def test_shared_sound_is_a_finding_of_its_own_and_removes_nothing():
    song, film = tune(1, 8), clip("bikes", 128, 72)
    write("film.mp4", film[:200], [song])
    write("clip.mp4", film[50:150], [song[:, 2 * SOUND_RATE : 6 * SOUND_RATE]])
    write("dance.mp4", clip("bigbuckbunny", 128, 72)[:125], [song[:, : 5 * SOUND_RATE]])
    write_audio("other.wav", tune(2, 6))
    shutil.copy("other.wav", "other copy.wav")
    result = dedup(".", sound=True, workers=0, index="index")

    assert (result.removable, [one.video for one in result.contained], result.shared) == ([], ["clip.mp4"], [])
    pairs = {frozenset((one.query_id, one.ref_id)) for one in result.matches if one.signal == "sound"}
    assert {"film.mp4", "clip.mp4"} not in pairs
    assert pairs >= {frozenset(("film.mp4", "dance.mp4")), frozenset(("other.wav", "other copy.wav"))}
    assert {row[0] for row in as_rows(result, False).rows} == {"contained", "sound"}
    assert dedup("dance.mp4", against="film.mp4", workers=0, index="index").leaks_that_stay == ["dance.mp4"]
    assert not dedup(["dance.mp4", "film.mp4"], sound=False, workers=0, index="index")


def test_sound_beside_a_video_still_keeps_it():
    shutil.copy(write("a.mp4", clip("bikes", 96, 54)[:25], older=True), "b.mp4")
    write_audio("b.wav", tune(1, 1))
    assert dedup(".", sound=True, workers=0).removable == ["a.mp4"]
