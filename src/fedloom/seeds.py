"""All randomness that reaches a model derives from the seed, a site's name and the round."""

import hashlib


def derive(*parts: str | int) -> int:
    """A 63-bit seed that is the same in every process and on every machine."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1
