"""A pool in another process, on this machine or as an actor of Ray. `remote.py` is its other end."""

import logging
from concurrent.futures import Future
from logging.handlers import BufferingHandler

from vcd_torch.engine.channel import Answer, serve
from vcd_torch.engine.engine import Engine
from vcd_torch.engine.progress import Progress
from vcd_torch.engine.tasks import Result
from vcd_torch.engine.wire import Report, encode, read_inputs, read_opening

_MOST_WARNINGS = 1000


class Worker(Progress):
    def __init__(self, opening: str) -> None:
        self._warnings = BufferingHandler(_MOST_WARNINGS)
        self._warnings.setLevel(logging.WARNING)
        logging.getLogger("vcd_torch").addHandler(self._warnings)  # nobody reads this process's own output
        index_config, config, runtime, task = read_opening(opening)
        self._engine = Engine(index_config, config, runtime, self)
        self._pool = self._engine.pool(task)
        self._running: dict[int, Future[Result]] = {}
        self._received, self._seconds = 0, 0.0

    def exchange(self, inputs: str) -> str:
        """Takes more inputs, and gives a `Report` once it has news or a second has passed."""
        pool, running = self._pool, self._running
        with pool.changed:
            running |= dict(enumerate(futures := pool.submit(read_inputs(inputs)), self._received))
            self._received += len(futures)
            before = pool.room
            pool.changed.wait_for(lambda: pool.room > before or any(one.done() for one in running.values()), 1)
            done = [number for number, future in running.items() if future.done()]
            results = [(number, running.pop(number).result()) for number in done]
            records, self._warnings.buffer = self._warnings.buffer, []
            report = Report(results, self._seconds, pool.room, [record.getMessage() for record in records])
            self._seconds = 0.0
        return encode(report)

    def advanced(self, seconds: float) -> None:
        with self._pool.changed:
            self._seconds += seconds

    def close(self) -> None:
        self._pool.close()
        self._engine.close()
        logging.getLogger("vcd_torch").removeHandler(self._warnings)


def main() -> None:
    workers: list[Worker] = []

    def start(opening: str) -> Answer:
        workers.append(Worker(opening))
        return workers[0].exchange

    serve(start, lambda: workers[0].close() if workers else None)
