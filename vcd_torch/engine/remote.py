"""Feeds workers in other processes from a pool's queue, and takes back what they lose. `worker.py` is the other end."""

import logging
import tempfile
import threading
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

from vcd_torch.config import Config
from vcd_torch.engine.channel import Channel, Lost
from vcd_torch.engine.pool import Pool
from vcd_torch.engine.tasks import Item, Result
from vcd_torch.engine.wire import Report, convert, decode, write_assignment, write_inputs, write_opening
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.options import Runtime
from vcd_torch.video.decoding.process import CRASHED

# A worker reports every second, however long its videos are.
SILENT_SECONDS = 120
_TRIES = 3
_DIED = "its worker died each time, perhaps for lack of memory; try fewer workers"


class Connection(NamedTuple):
    """To one worker."""

    ask: Callable[[str, int | None], str]
    """As `Channel.ask`. The first question is the opening."""
    close: Callable[[], None]


Connect = Callable[[], tuple[Connection, Runtime]]


def start_process() -> Connection:
    channel = Channel("vcd_torch.engine.worker")
    # Given a moment, it ends its own decoders, whose time then counts towards this process.
    return Connection(channel.ask, lambda: channel.close(0.5))


class RemoteWorkers:
    """Those of one run, each tended by a thread. A worker joins in when it is ready."""

    def __init__(self, pool: Pool, index_config: IndexConfig, config: Config) -> None:
        self._pool, self._index_config, self._config = pool, index_config, config
        self.holders: dict[str, str] = {}
        """As `write_assignment` takes them."""
        self._threads: list[threading.Thread] = []
        self._connections: set[Connection] = set()
        self._assignment: str | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._closed, self._assigning = False, threading.Lock()

    @property
    def count(self) -> int:
        return len(self._threads)

    def add(self, connect: Connect, on_cluster: bool = False) -> None:
        """A worker on a cluster is replaced when it dies. On this machine, the pool's threads take its place."""
        tend = self._tend_on_cluster if on_cluster else self._tend_here
        self._threads.append(threading.Thread(target=tend, args=(connect,), daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        with self._pool.changed:
            self._closed, connections = True, list(self._connections)
            self._pool.changed.notify_all()
        for connection in connections:
            connection.close()
        for thread in self._threads:
            thread.join()
        if self._scratch:
            self._scratch.cleanup()

    def _tend_here(self, connect: Connect) -> None:
        try:
            self._use(connect, on_this_machine=True)
        except Exception:  # the run goes on without it
            logging.getLogger("vcd_torch").info("A further process could not start", exc_info=True)

    def _tend_on_cluster(self, connect: Connect) -> None:
        failed_starts = 0
        while not self._closed:
            try:
                self._use(connect, on_this_machine=False)
                failed_starts = 0
            except Exception as error:
                self._assignment = None  # a shard may have left the index meanwhile
                if (failed_starts := failed_starts + 1) == _TRIES:
                    advice = "; is vcd-torch installed on every node?" if isinstance(error, Lost) else ""
                    self._fail(VcdError(f"a Ray worker cannot start: {error}{advice}"))

    def _fail(self, error: VcdError) -> None:
        """The caller hears of it through the next file."""
        while self._wait_for_files():
            for item in self._pool.take_files(1, 0, []):
                item.finish(error)

    def _use(self, connect: Connect, on_this_machine: bool) -> None:
        """One worker from its start to its end. It raises only if the start fails."""
        connection, runtime = connect()
        try:
            with self._pool.changed:
                if self._closed:
                    return
                self._connections.add(connection)
            connection.ask(write_opening(self._assign(on_this_machine), runtime), None)
            self._feed(connection, runtime.workers or 1, on_this_machine)
        finally:
            with self._pool.changed:
                self._connections.discard(connection)
            connection.close()

    def _assign(self, on_this_machine: bool) -> str:
        with self._assigning:
            if on_this_machine and self._scratch is None:
                self._scratch = tempfile.TemporaryDirectory(prefix="vcd-")
            scratch = Path(self._scratch.name) if self._scratch else None
            assignment = self._assignment or write_assignment(
                self._index_config, self._config, self._pool.task, scratch, self.holders
            )
            self._assignment = assignment
            return assignment

    def _feed(self, connection: Connection, threads: int, on_this_machine: bool) -> None:
        pool, numbers, room = self._pool, count(), threads
        held: dict[int, Item] = {}
        pool.count_remote(threads, on_this_machine)
        try:
            while not self._closed and (held or self._wait_for_files()):
                # Files that wait in the worker keep its batches going between two reports.
                taken = pool.take_files(room if held else threads, 2 * threads, list(held.values()))
                held |= {next(numbers): item for item in taken}
                answer = connection.ask(write_inputs([item.source for item in taken]), SILENT_SECONDS)
                results, seconds, room, warnings = decode(answer, Report)
                for warning in warnings:
                    logging.getLogger("vcd_torch").warning("%s", warning)
                pool.progress.advanced(seconds)
                for number, result in results:
                    self._finish(held.pop(number), result)
        except Exception as error:
            if isinstance(error, Lost) or (on_this_machine and isinstance(error, VcdError)):
                self._lose(list(held.values()))
            else:
                for item in held.values():
                    item.finish(error)
        finally:
            pool.count_remote(-threads, on_this_machine)

    def _wait_for_files(self) -> bool:
        with self._pool.changed:
            self._pool.changed.wait_for(lambda: self._closed or self._pool.has_files)
            return not self._closed

    def _finish(self, item: Item, result: Result) -> None:
        # A node that is shut down kills its decoders first, and its worker may still get to report that.
        if result.error == CRASHED and not item.losses:
            self._lose([item])
        elif result.error is None:
            item.finish(Result(result.video, convert(result.value, self._pool.task.value_type)))
        else:
            item.finish(result)

    def _lose(self, items: list[Item]) -> None:
        for item in items:
            item.losses += 1
            if item.losses == _TRIES:
                item.finish(Result(error=_DIED))
        self._pool.retry_alone([item for item in items if item.losses < _TRIES])
