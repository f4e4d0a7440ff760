import os
import time

import pytest

from tests.footage import clip, write_video
from vcd_torch.config import Config
from vcd_torch.index.library import Library
from vcd_torch.jobs.forms import Describe
from vcd_torch.jobs.searching import Search
from vcd_torch.methods.recipes import new_recipe
from vcd_torch.options import Runtime
from vcd_torch.passes import helpers
from vcd_torch.passes.job import Job
from vcd_torch.results import Outcome
from vcd_torch.sources.inputs import Input


@pytest.fixture
def asked(monkeypatch):
    """Gives every pass one helper from its start. Lists the replies; the helper is killed during its third input."""
    replies, start, ask = [], helpers.Helpers.__init__, helpers._Helper.ask

    def start_ready(self, *arguments):
        start(self, *arguments)
        self._began = -1000
        self.review(100)
        while self._free.empty():
            assert self._started[0]._listener.is_alive()
            time.sleep(0.05)

    def ask_or_kill(self, source):
        if len(replies) == 2:
            send = self._send
            self._send = lambda line: (send(line), self._process.kill())
        replies.append(ask(self, source))
        return replies[-1]

    def install():
        monkeypatch.setattr(helpers.Helpers, "__init__", start_ready)
        monkeypatch.setattr(helpers._Helper, "ask", ask_or_kill)
        # With a single lane, each input goes to the helper for as long as that lives.
        monkeypatch.setattr(helpers, "_possible_helpers", lambda *_: [Runtime("cpu", workers=1)])
        return replies

    return install


def test_a_helper_changes_no_result_even_if_it_is_killed(tmp_path, asked):
    (tmp_path / "broken.mp4").write_text("no video")
    names = [os.fsdecode(b"caf\xe9 %d.mp4" % number) for number in range(3)]
    for number, name in enumerate(names):
        write_video(tmp_path / name, clip("bikes")[75 * number :][:75])
    inputs = [Input.of_file(tmp_path / name) for name in ("broken.mp4", *names)]
    job = Job(new_recipe(Config()), Config(), Runtime("cpu", workers=1))
    task = Search(Library.in_memory(job.run("", Describe(), inputs, Outcome())))
    expected = list(job.run("", task, inputs, alone := Outcome()))
    assert all(answer.matches for _, answer in expected) and len(alone.skipped) == 1

    replies = asked()
    assert sorted(job.run("", task, inputs, helped := Outcome())) == sorted(expected)
    assert helped == alone
    assert [bool(reply) for reply in replies] == [True, True, False]
