"""Failures that users can act on. The command prints them as one line."""


class VcdError(Exception):
    """Bad input, settings or index. The message names the cause."""


class UnreadableVideo(VcdError):
    """One file cannot be used; a batch goes on without it."""


class NotAVideo(UnreadableVideo):
    """The file holds something other than video."""


def to_install(extra: str) -> str:
    return f'install the extra `{extra}`, with `pip install ".[{extra}]"` in the clone'
