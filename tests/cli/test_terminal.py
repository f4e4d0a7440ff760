from vcd_torch.cli import terminal


def test_a_log_gets_a_line_now_and_then(monkeypatch, capsys):
    with terminal.TerminalProgress() as progress:
        progress.started("Indexing", 3)
        progress.advanced(90)
        progress.finished_file()
        assert capsys.readouterr().err == ""
        monkeypatch.setattr(terminal, "LOG_EVERY_SECONDS", 0)
        progress.finished_file()
    assert capsys.readouterr().err.startswith("Indexing 2/3 0:01:30 of video")
