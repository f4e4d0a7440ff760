"""Threads that compute: each keeps to one core and to the engine's device."""

import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from vcd_torch.devices import use_in_this_thread
from vcd_torch.features.codebook import limit_faiss_threads

_setting_up = threading.Lock()


def computing_threads(count: int, device: torch.device) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "vcd-worker", set_up_thread, (device,))


def computed_ahead[Item](items: Iterator[Item], ahead: int, device: torch.device) -> Generator[Item, None, None]:
    """The items, made in another thread while the caller uses earlier ones. Closing waits for that thread."""
    pool, advance = computing_threads(1, device), torch.inference_mode()(lambda: next(items, None))
    try:
        coming = deque(pool.submit(advance) for _ in range(ahead))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(advance))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def set_up_thread(device: torch.device) -> None:
    use_in_this_thread(device)
    # Workers fill the cores already, and OpenMP's helper threads would only spin between their small operations.
    limit_faiss_threads()
    with _setting_up:
        usual = torch.get_num_threads()
        torch.set_num_threads(1)
        # The count belongs to the calling thread, but also becomes the default for new ones: put that back.
        restoring = threading.Thread(target=torch.set_num_threads, args=(usual,))
        restoring.start()
        restoring.join()
