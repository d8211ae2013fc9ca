"""Overlaps work that waits for the exchange, or that runs outside the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

_THREADS = 4  # each may hold a slice of a model


def overlapped[A, R](work: Callable[[A], R], items: Iterable[A]) -> Iterator[R]:
    """As `map`, and in the same order, but a few items ahead."""
    with ThreadPoolExecutor(_THREADS) as pool:
        ahead: deque[Future[R]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > _THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores[A](work: Callable[[A], None], items: Sequence[A]) -> None:
    """For work whose result does not depend on the number of threads."""
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(work, items) if len(items) > 1 else map(work, items))
