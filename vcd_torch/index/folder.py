"""An index in a folder."""

import errno
import os
import shlex
import sqlite3
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Catalogue, IndexConfig, ShardFile
from vcd_torch.index.database import CATALOGUE_NAME, is_blank, shrink, transaction
from vcd_torch.index.faults import CannotWrite, DamagedIndex, damaged_shard, named_errors
from vcd_torch.index.schema import APPLICATION_ID, FORMAT_VERSION, FORMAT_WITH_SOUND, migrate_format_1, view_format_1
from vcd_torch.index.store import Store

if TYPE_CHECKING:
    from torch import Tensor

_SHARD_NAMES = "[0-9a-f]" * 32 + ".safetensors"


class FolderStore(Store):
    folder: Path

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def __str__(self) -> str:
        return f"the index at {self.folder}"

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """A copy, as for a `DataLoader` worker, opens the folder anew."""
        return FolderStore, (self.folder,)

    def exists(self) -> bool:
        """False also where creating it was interrupted."""
        had_shards = bool(self.saved())
        if (self.folder / CATALOGUE_NAME).is_file():
            with named_errors(str(self)), transaction(self.folder, write=False) as connection:
                if not is_blank(connection):
                    return True
        if had_shards:
            raise DamagedIndex(f"{self} is damaged: its {CATALOGUE_NAME} is lost; restore it, or index to a new folder")
        return False

    def create(self, index_config: IndexConfig) -> None:
        ours = (".", CATALOGUE_NAME, "lost+found")
        # Looked at first, since another writer may be filling the folder right now.
        vacant = not self.folder.exists() or (
            self.folder.is_dir() and all(entry.name.startswith(ours) for entry in self.folder.iterdir())
        )
        if self.exists():
            return
        if not vacant:
            raise VcdError(f"{self.folder} exists and is not an index; choose a new or empty folder")
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
        with named_errors(str(self)), transaction(self.folder, write=True) as connection:
            if is_blank(connection):
                Catalogue(connection).create(index_config)
        _sync_folder(self.folder.absolute().parent)

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        if not self.exists():
            command = f"vcd index VIDEOS --index {'DIR' if self.folder.is_file() else shlex.quote(str(self.folder))}"
            raise VcdError(f"there is no index at {self.folder}; make one with `{command}`")
        with transaction(self.folder, write) as connection:
            if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise VcdError(f"the {CATALOGUE_NAME} in {self.folder} belongs to another program; choose a new folder")
            if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_WITH_SOUND:
                raise VcdError(f"{self} has the newer format {version}; upgrade vcd-torch to open it")
            if version < FORMAT_VERSION:
                (migrate_format_1 if write else view_format_1)(connection)
            yield connection

    def _save(self, name: str, pieces: Sequence[memoryview]) -> None:
        path = self.path_of(name)
        try:
            with self._writing():
                path.parent.mkdir(exist_ok=True)
                with path.open("xb") as file:
                    file.writelines(pieces)
                    file.flush()
                    os.fsync(file.fileno())
        except BaseException:
            with suppress(OSError):
                path.unlink()
            raise
        _sync_folder(path.parent)

    def _content(self, file: ShardFile, whole: bool) -> "Tensor":
        import torch

        self._stamp(file)
        with self._reading(file), (path := self.path_of(file.name)).open("rb") as handle:
            if not whole:
                with suppress(RuntimeError, TypeError):  # not every disk or name can be mapped
                    return torch.from_file(str(path), False, file.size, dtype=torch.uint8, device="cpu")
            content = torch.empty(file.size, dtype=torch.uint8, device="cpu")
            handle.readinto(content.numpy().data)
            return content

    def _stamp(self, file: ShardFile) -> Hashable:
        with self._reading(file):
            status = self.path_of(file.name).stat()
        if status.st_size != file.size:
            raise damaged_shard(str(self), file.name, f"has {status.st_size:,} bytes in place of {file.size:,}")
        return status.st_ino, status.st_mtime_ns, status.st_ctime_ns

    def saved(self) -> Collection[str]:
        return [path.stem for path in (self.folder / "shards").glob(_SHARD_NAMES)]

    def _delete(self, name: str) -> None:
        with suppress(OSError):  # some systems refuse while a reader maps it; a later writer tries again
            self.path_of(name).unlink()

    def shrink_catalogue(self) -> None:
        shrink(self.folder)

    def path_of(self, name: str) -> Path:
        return self.folder / "shards" / f"{name}.safetensors"

    @contextmanager
    def _reading(self, file: ShardFile) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, ValueError):
            raise damaged_shard(str(self), file.name, "is missing") from None
        except OSError as error:
            if error.errno == errno.EIO:
                raise damaged_shard(str(self), file.name, f"cannot be read ({error.strerror})") from None
            # No damage, so a repair must not drop it.
            advice = "check its permissions and its disk"
            raise VcdError(f"cannot read the shard {file.name} of {self}: {error.strerror}; {advice}") from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CannotWrite(f"cannot write to {self}: {error.strerror}") from None


def _sync_folder(folder: Path) -> None:
    """Makes the names of new files outlast a power cut, on systems that can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
