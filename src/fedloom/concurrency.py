"""Overlaps work that waits for the exchange, or that runs outside the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
R = TypeVar("R")

_THREADS = 4  # each may hold a slice of a model


def overlapped(work: Callable[[A], R], items: Iterable[A]) -> Iterator[R]:
    """As `map`, and in the same order, but a few items ahead."""
    with ThreadPoolExecutor(_THREADS) as pool:
        ahead: deque[Future[R]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > _THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
