"""How a job tells its caller what it is doing."""

from vcd_torch.results import Problem


class CallerFailed(Exception):
    """Carries an error of the caller's `Progress`, as its cause, past the code that would blame a file for it."""


class Progress:
    """Ignores everything. Override what you need; `advanced` is called from worker threads."""

    def started(self, stage: str, files: int) -> None:
        """A stage of `files` files begins; 0 if their number is not known."""

    def advanced(self, seconds: float) -> None:
        """That much more video was read."""

    def finished_file(self) -> None:
        """One more file of the stage is done, or was skipped."""

    def skipped(self, problem: Problem) -> None:
        """A file could not be read."""

    def damaged(self, problem: Problem) -> None:
        """Only parts of a file could be read."""
