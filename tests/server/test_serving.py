import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from typer.testing import CliRunner

from tests.footage import clip
from tests.live.broadcast import wait_until
from tests.report.conftest import browsers  # noqa: F401
from tests.server.running import PATIENCE, serving
from vcd_torch import Index, VcdError
from vcd_torch.api.records import as_document
from vcd_torch.cli.app import app

TOKEN = "a-token-for-these-tests"


def references(answer):
    return [match["ref_id"] for match in answer.raise_for_status().json()["matches"]]


def test_videos_are_added_searched_listed_and_removed(start, files):
    client = (server := start()).client
    assert client.post("/search", content=files["bikes copy"]).status_code == 409
    added = client.put("/videos/films/bikes é", content=files["bikes"], params={"labels": '{"owner": "Zoë"}'}).json()
    assert (added["id"], added["duration"], added["labels"]) == ("films/bikes é", 6, {"owner": "Zoë"})
    found = client.post("/search", content=files["bikes copy"], params={"name": "new"}).json()
    expected = as_document(server.index.search({"new": files["bikes copy"]}), False)
    assert (list(found), found["labels"]) == ([*expected], {added["id"]: added["labels"]})
    assert found["matches"] == expected["matches"] != []
    assert references(client.post("/search?min_duration=4", content=files["bikes copy"])) == []

    Index(server.index.folder).add({"bunny": files["bunny"]})
    assert references(client.post("/search", content=files["bunny copy"])) == ["bunny"]
    assert client.put("/labels/bunny", json={"n": 1}).json()["labels"] == {"n": 1}
    assert client.get("/videos?offset=1").json() == {"total": 2, "videos": [added]}
    assert [client.delete(f"/videos/{name}").status_code for name in ("films", "bunny", "bunny")] == [404, 204, 404]
    assert references(client.post("/search", content=files["bunny copy"])) == []

    assert client.get("/health").json() == {"status": "ok"}
    lines = client.get("/metrics").text.splitlines()
    assert {'vcd_requests_total{route="search",status="200"} 4.0', "vcd_videos 1.0", "vcd_uploads 0.0"} < set(lines)


def test_requests_that_wait_share_a_batch_and_get_their_own_answers(start, files, monkeypatch):
    server, names, batches = start(), ["bikes", "bunny"] * 3, []
    server.index.add({name: files[name] for name in names})
    method, pool = server.index._engine().method, server.service._searching
    search_many = method.search_many

    def once_all_wait(queries, snapshot):
        if not batches:
            wait_until(lambda: pool.room == 1 - len(names))
        batches.append(snapshot)
        return search_many(queries, snapshot)

    monkeypatch.setattr(method, "search_many", once_all_wait)
    with ThreadPoolExecutor(len(names)) as threads:
        answers = threads.map(lambda name: server.client.post("/search", content=files[f"{name} copy"]), names)
        assert list(map(references, answers)) == [[name] for name in names]
    assert len(batches) == 1


def test_stopping_releases_the_requests_that_wait(tmp_path):
    from vcd_torch.server.service import Service

    with Service(Index(tmp_path / "index")) as service:
        pass
    with pytest.raises(VcdError, match="has stopped"):
        service.add(tmp_path / "upload", "late", None)


def test_a_still_image_is_searched_with_but_not_added(start, files, tmp_path):
    (client := start().client).put("/videos/bikes", content=files["bikes"])
    for suffix in ("png", "jpg"):
        av.VideoFrame.from_ndarray(np.array(clip("bikes")[50]), "rgb24").save(path := tmp_path / f"a.{suffix}")
        (match,) = client.post("/search", content=path.read_bytes()).json()["matches"]
        assert match["ref_id"] == "bikes" and match["ref_start"] <= 2 <= match["ref_end"]
        answer = client.put("/videos/bikes", content=path.read_bytes())
        assert (answer.status_code, "still image" in answer.json()["detail"]) == (422, True)


def test_what_is_no_video_is_refused_with_the_reason(start, files, tmp_path):
    client = (server := start()).client
    client.put("/videos/bikes", content=files["bikes"])
    (local := tmp_path / "local.mp4").write_bytes(files["bikes"])
    bodies = {b"": "empty", bytes(local): "not a video", f"ffconcat version 1.0\nfile '{local}'\n".encode(): "playlist"}
    for body, reason in bodies.items():
        for answer in (client.post("/search", content=body), client.put("/videos/bikes", content=body)):
            assert (answer.status_code, reason in answer.json()["detail"]) == (422, True), answer.text
    assert client.post("/search", files={"file": files["bikes"]}).status_code == 415
    for labels in ("[1]", "{", '{"a": NaN}', '{"a":' * 5000 + "1" + "}" * 5000):
        assert client.put("/labels/bikes", content=labels).status_code == 422
    assert [video.duration for video in server.index.info().videos] == [6]


def test_too_much_is_refused_before_it_is_sent(start, monkeypatch):
    server = start(most_bytes=1000, most_at_once=1)

    def announce(length):
        connection = socket.create_connection(server.address, PATIENCE)
        connection.sendall(b"POST /search HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length)
        return connection

    with announce(1001) as large:
        assert large.recv(12) == b"HTTP/1.1 413"
    assert server.client.post("/search", content=iter([bytes(600)] * 2)).status_code == 413
    with announce(10):
        wait_until(lambda: server.uploads.at_once)
        with announce(10) as second:
            assert second.recv(12) == b"HTTP/1.1 503"
        assert server.client.get("/health").is_success
    wait_until(lambda: not server.uploads.at_once)
    monkeypatch.setattr("vcd_torch.server.uploads.SILENCE_SECONDS", 0.1)
    with announce(10) as silent:
        assert silent.recv(12) == b"HTTP/1.1 408"


def test_other_sites_cannot_make_a_browser_use_it(start):
    server = start()
    for headers, status in (
        ({"Origin": server.url, "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "localhost.example", "Origin": "http://localhost.example"}, 403),
    ):
        assert server.client.get("/videos", headers=headers).status_code == status


def test_a_token_guards_all_that_tells_of_the_index(start):
    client = start(TOKEN).client
    for path in ("/videos", "/metrics"):
        given = ("", f"Bearer {TOKEN[:-1]}", "Bearer é".encode(), f"Bearer {TOKEN}")
        assert [client.get(path, headers={"Authorization": one}).status_code for one in given] == [401] * 3 + [200]
    assert all(client.get(path).is_success for path in ("/", "/health", "/docs", "/openapi.json"))


@pytest.mark.parametrize(("token", "reason"), [(None, "needs a token"), ("", "16 or more")])
def test_it_does_not_open_itself_to_other_machines(tmp_path, token, reason):
    words = ["serve", "--index", str(tmp_path / "index"), "--host", "0.0.0.0"]
    with pytest.raises(VcdError, match=reason):
        CliRunner().invoke(app, words, env={"VCD_TOKEN": token}, catch_exceptions=False)


def test_the_start_page_shows_the_report(start, files, browsers, tmp_path):  # noqa: F811
    server, (browser, _) = start(TOKEN), browsers("chromium")
    server.index.add({"bikes": files["bikes"]})
    (path := tmp_path / "<b>copy.mp4").write_bytes(files["bikes copy"])
    browser.get(server.url)
    browser.find_element("id", "file").send_keys(str(path))
    wait_until(browser.find_element("id", "token").is_displayed)
    browser.find_element("id", "token").send_keys(TOKEN, "\n")
    wait_until((frame := browser.find_element("tag name", "iframe")).is_displayed)
    assert browser.find_element("id", "status").text == path.name
    browser.switch_to.frame(frame)
    wait_until(lambda: browser.find_elements("css selector", "#detail img[src^='data:']"))
    assert all(name in browser.find_element("id", "detail").text for name in (path.name, "bikes"))
    browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if "401" not in entry["message"]] == []


def test_an_acknowledged_addition_survives_a_kill(files, tmp_path):
    import httpx

    with serving(tmp_path, VCD_TOKEN=TOKEN) as (process, url):
        how = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": PATIENCE, "trust_env": False}
        httpx.put(
            f"{url}/videos/bikes", content=files["bikes"], params={"labels": '{"n": 1}'}, **how
        ).raise_for_status()
        process.kill()
    assert [match.ref_id for match in Index(tmp_path).search(files["bikes copy"])] == ["bikes"]
    assert Index(tmp_path).labels() == {"bikes": {"n": 1}}


def test_schemathesis_finds_no_fault(start, files, tmp_path):
    pytest.importorskip("schemathesis")
    server = start()
    server.index.add({"0": files["bikes"], "bunny": files["bunny"]})
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = f"--checks {checks} --phases coverage,fuzzing --max-examples 5 --seed 1 --suppress-health-check all"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options.split()]
    command += ["--request-timeout", str(PATIENCE)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert (done.returncode, "passed" in done.stdout) == (0, True), done.stdout + done.stderr
    assert len(server.client.get("/openapi.json").json()["paths"]) == 7
