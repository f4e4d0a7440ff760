"""Keeps a stream coming: decodes it in a process, and connects again whenever it is lost."""

import os
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from queue import Queue, SimpleQueue
from typing import NamedTuple

from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.live.looks import Step
from vcd_torch.live.stream import Stream
from vcd_torch.results.events import Event
from vcd_torch.sources.urls import Url
from vcd_torch.video.decoding.process import DecodingProcess
from vcd_torch.video.frames import Views
from vcd_torch.video.streams import protocols_for

STANDARD_INPUT = "-"
# With this many steps waiting, the decoder waits too, and in the end the sender.
_MOST_WAITING = 64
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0


class Loss(NamedTuple):
    reason: str


class Receiver:
    def __init__(self, source: str, views: Views) -> None:
        self._url, self._views = None if source == STANDARD_INPUT else Url(source), views
        self.name = str(self._url or source)
        """Without credentials."""
        if self._url is not None:
            protocols_for(source)
        elif os.isatty(0):
            raise VcdError("standard input is a terminal; pipe a stream into it")
        self._waiting: Queue[Step | Loss | None] = Queue(_MOST_WAITING)
        self._closed, self._lock = threading.Event(), threading.Lock()
        self._process: DecodingProcess | None = None

    @property
    def reconnects(self) -> bool:
        return self._url is not None

    def __iter__(self) -> Iterator[list[Step] | Loss]:
        """All the steps that have arrived since the last ones, until the stream ends or this is closed."""
        threading.Thread(target=self._receive, name="vcd-receiver", daemon=True).start()
        steps: list[Step] = []
        while True:
            if isinstance(news := self._waiting.get(), Step):
                steps.append(news)
                if len(steps) < _MOST_WAITING and not self._waiting.empty():
                    continue
            if steps:
                yield steps
                steps = []
            if news is None:
                return
            if isinstance(news, Loss):
                yield news

    def close(self) -> None:
        """May be called from any thread."""
        with self._lock:
            self._closed.set()
            if self._process:
                self._process.close()

    def _receive(self) -> None:
        try:
            with self._lock:
                if self._closed.is_set():
                    return
                source = os.dup(0) if self._url is None else self._url.full
                self._process = DecodingProcess([source] if isinstance(source, int) else [])
            if isinstance(source, int):
                os.close(source)  # the process has it now
            self._read(self._process, source)
        except OSError as error:
            self._waiting.put(Loss(f"its decoder cannot be started ({error.strerror})"))
        finally:
            self.close()
            self._waiting.put(None)

    def _read(self, process: DecodingProcess, source: str | int) -> None:
        end, arrived, reason, pause = 0.0, None, None, _FIRST_PAUSE
        while True:
            try:
                offset = None
                for chunk in process.follow(source, self._views):
                    if offset is None:  # each connection counts from 0
                        offset = end + max(0.0, time.monotonic() - arrived - chunk.end) if arrived else 0.0
                    damage, reason = (reason if arrived else None) or chunk.damage, None
                    chunk = replace(chunk, start=offset + chunk.start, end=offset + chunk.end, damage=damage)
                    self._waiting.put(Step(chunk, time.time()))
                    end, arrived, pause = chunk.end, time.monotonic(), _FIRST_PAUSE
                return
            except UnreadableVideo as error:
                if self._closed.is_set():
                    return
                self._waiting.put(Loss(text := self._url.scrub(str(error)) if self._url else str(error)))
                reason = reason or text
            if not self.reconnects or self._closed.wait(pause):
                return
            pause = min(2 * pause, _LONGEST_PAUSE)


def follow(streams: Mapping[Receiver, Stream]) -> Generator[Event, None, None]:
    """The events of all, each of which has a thread that waits for its looks."""
    news: SimpleQueue[Event | BaseException | None] = SimpleQueue()
    running = len(streams)

    def drive(receiver: Receiver, stream: Stream) -> None:
        try:
            for arrival in receiver:
                for event in stream.lose(arrival.reason) if isinstance(arrival, Loss) else stream.advance(arrival):
                    news.put(event)
            for event in stream.finish():
                news.put(event)
        except BaseException as error:
            news.put(error)
        finally:
            news.put(None)

    for pair in streams.items():
        threading.Thread(target=drive, args=pair, name="vcd-stream", daemon=True).start()
    try:
        while running:
            if (event := news.get()) is None:
                running -= 1
            elif isinstance(event, BaseException):
                raise event
            else:
                if event.event == "lost" and all(stream.is_unreached for stream in streams.values()):
                    raise VcdError(f"cannot read the stream {event.stream}: {event.reason}")
                yield event
    finally:
        for receiver in streams:
            receiver.close()
