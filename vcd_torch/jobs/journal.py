"""A file that keeps the results of a job as they come, so that the job need not be done again.

The first line has a digest of all that the results depend on. Each further one is JSON, with a key and its value.
"""

import hashlib
import logging
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import IO, Any

from vcd_torch.engine.wire import decode, encode
from vcd_torch.errors import VcdError
from vcd_torch.files import whole_or_absent

_MARK = "vcd-torch checkpoint "


class Journal:
    """A job goes on even where nothing can be written. Without a path, nothing is."""

    def __init__(self, path: Path | None, job: str, *conditions: object) -> None:
        """What was written under other `conditions`, or by another release, is dropped. `job` is for messages."""
        release = [found.version for found in distributions(name="vcd-torch")]
        self._heading = f"{_MARK}{hashlib.sha256(encode([release, *conditions]).encode()).hexdigest()}\n"
        self._path, self._job = path, job
        self._file: IO[str] | None = None
        self.kept: dict[str, Any] = self._read(path) if path else {}
        """What earlier runs wrote, as plain JSON values. Those that are deleted before the first `write` are gone."""

    def write(self, key: str, value: object) -> None:
        if self._path is None:
            return
        try:
            if self._file is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(0o600)
                # A new file, so that another run which writes to the old one cannot mix its lines with ours.
                with whole_or_absent(self._path) as fresh, fresh.open("w") as file:
                    file.writelines([self._heading, *(f"{encode(entry)}\n" for entry in self.kept.items())])
                self._file = self._path.open("a", buffering=1)
            self._file.write(f"{encode((key, value))}\n")
        except OSError as error:
            message = "This %s cannot be resumed if it is interrupted: %s: %s"
            logging.getLogger("vcd_torch").warning(message, self._job, error.strerror, self._path)
            self._path = None

    def close(self) -> None:
        with suppress(OSError):
            if self._file:
                self._file.close()

    def _read(self, path: Path) -> dict[str, Any]:
        kept = {}
        with suppress(OSError), path.open(errors="replace") as lines:
            heading = lines.readline(len(self._heading))
            if not _MARK.startswith(heading[: len(_MARK)].rstrip("\0")):  # a power cut may leave zeros
                raise VcdError(f"{path} is not the checkpoint of a {self._job}; choose another name")
            for line in lines if heading == self._heading else ():
                with suppress(ValueError):  # the last line may be torn
                    key, value = decode(line, tuple[str, Any])
                    kept[key] = value
        return kept
