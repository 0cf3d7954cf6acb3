"""A threaded map for Arrow and NumPy calls, which release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

THREAD_COUNT = 3


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, consuming at most THREAD_COUNT items ahead to bound memory."""
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > THREAD_COUNT:
                yield running.popleft().result()
        for future in running:
            yield future.result()
