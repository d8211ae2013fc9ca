"""Private ID matching: Diffie-Hellman on hashed IDs (Meadows, 1986), by X25519.

An ID's point, raised to two sites' keys, is the same in either order. Nobody can make it alone.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from fedloom.concurrency import on_all_cores
from fedloom.methods import routing
from fedloom.methods.blinding import Pseudonyms, Words

Points = Words  # n x 4: 32 bytes each
_BLOCK = 4096


def of_ids(key: bytes, salt: bytes, ids: Callable[[slice], Iterable[str]], count: int) -> Points:
    from nacl.bindings import crypto_scalarmult

    fresh = hashlib.blake2b(key=salt, digest_size=32).copy

    def raised(name: str) -> bytes:
        hasher = fresh()
        hasher.update(name.encode())
        return crypto_scalarmult(key, hasher.digest())

    return in_blocks(lambda rows: b"".join(map(raised, ids(rows))), count, 4)


def of_pair(key: bytes, points: Points) -> Pseudonyms:
    """Raises ValueError for a point of small order, which no ID gives."""
    from nacl.bindings import crypto_scalarmult
    from nacl.exceptions import CryptoError

    def block(rows: slice) -> bytes:
        raised = (crypto_scalarmult(key, point) for point in each(points[rows]))
        return b"".join([hashlib.blake2b(point, digest_size=16).digest() for point in raised])

    try:
        return in_blocks(block, len(points), 2)
    except CryptoError:
        raise ValueError("a point is of small order") from None


def each(points: Points) -> list[bytes]:
    found: list[bytes] = routing.rows_of(np.ascontiguousarray(points)).tolist()
    return found


def in_blocks(work: Callable[[slice], bytes], count: int, width: int) -> Words:
    """`width` words for each of `count` rows."""
    blocks = [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
    result = np.empty((count, width), "<u8")

    def fill(rows: slice) -> None:
        result[rows] = np.frombuffer(work(rows), "<u8").reshape(-1, width)

    on_all_cores(fill, blocks)
    return result


def linked(sizes: Sequence[int], names: Callable[[int, int], Pseudonyms]) -> routing.SampleMap:
    """`names(a, b)` are the pseudonyms of site a's IDs in the pair of a and b.

    Raises ValueError with a pair in which an ID repeats, or that other pairs contradict.
    """
    positions: list[NDArray[np.int64]] = []
    samples = 0
    for site, size in enumerate(sizes):
        own = np.full(size, -1, np.int64)
        for earlier, theirs in enumerate(positions):
            here, there = common(names(site, earlier), names(earlier, site))
            known = own[here]
            own[here] = theirs[there]
            contradicted = ((known >= 0) & (known != own[here])).any()
            if contradicted or repeats(here) or repeats(own[own >= 0]):
                raise ValueError(earlier, site)
        new = np.flatnonzero(own < 0)
        own[new] = samples + np.arange(len(new))
        positions.append(own)
        samples += len(new)
    return routing.SampleMap(positions)


def common(first: Pseudonyms, second: Pseudonyms) -> tuple[routing.Positions, routing.Positions]:
    """The rows of `first` whose pseudonym `second` has, and where it has each."""
    order = routing.sorting_order(joined := np.concatenate([first, second]))
    high, low = joined[order, 0], joined[order, 1]
    at = np.flatnonzero((high[1:] == high[:-1]) & (low[1:] == low[:-1]))
    here, there = np.minimum(order[at], order[at + 1]), np.maximum(order[at], order[at + 1])
    across = (here < len(first)) & (there >= len(first))
    return here[across], there[across] - len(first)


def repeats(numbers: routing.Positions) -> bool:
    ordered = np.sort(numbers)
    return bool((ordered[1:] == ordered[:-1]).any())
