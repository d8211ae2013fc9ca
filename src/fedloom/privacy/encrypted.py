"""`B'r + noise` between two parties alone, under the partner's CKKS key (Microsoft SEAL).

A ciphertext holds 2,048 rows of two columns of `B`, as real and imaginary parts. The label holder
multiplies by `r` and adds up the ciphertexts of a column. The partner adds up the slots.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tenseal.sealapi as seal
from numpy.typing import NDArray

from fedloom.methods.blinding import subkey
from fedloom.privacy import rotation

Array = NDArray[Any]

SLOTS = 2048
_PRIMES = [45, 45, 19]  # bits; 109 in all is the most that SEAL allows for 128-bit security
_ROW_SCALE, _RESIDUAL_SCALE = 2.0**30, 2.0**20
_MASK = 2.0**24


class Scheme:
    """SEAL reads and writes only named files. None of them holds a secret."""

    def __init__(self) -> None:
        self.context = _context()
        self.encoder, self.evaluator = seal.CKKSEncoder(self.context), seal.Evaluator(self.context)
        self._file = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115

    def encoded(self, values: Array, scale: float) -> Any:
        plain = seal.Plaintext()
        self.encoder.encode(values.tolist(), scale, plain)
        return plain

    def saved(self, value: Any) -> bytes:
        self._emptied()
        value.save(self._file.name)
        return self._file.read()

    def loaded(self, content: bytes, kind: Any = seal.Ciphertext) -> Any:
        """SEAL checks it, and raises RuntimeError or ValueError."""
        self._file.seek(0)
        self._file.write(content)
        self._file.truncate()
        value = kind()
        value.load(self.context, self._file.name)
        return value

    def _emptied(self) -> None:
        self._file.seek(0)
        self._file.truncate()


class KeyHolder(Scheme):
    def __init__(self, seed: bytes) -> None:
        """`seed` has 64 bytes. Only the secret key is drawn from it."""
        super().__init__()
        self._secret = seal.KeyGenerator(_context(seed)).secret_key()

    def basis(self, rows: Array) -> Iterator[bytes]:
        """The public key, and then each pair of columns."""
        public = seal.PublicKey()
        seal.KeyGenerator(self.context, self._secret).create_public_key(public)
        yield self.saved(public)
        encryptor = seal.Encryptor(self.context, self._secret)
        for first in range(0, rows.shape[1], 2):
            pair = rows[:, first : first + 2] @ np.array([1, 1j])[: rows.shape[1] - first]
            for start in range(0, len(pair), SLOTS):
                plain = self.encoded(pair[start : start + SLOTS], _ROW_SCALE)
                yield self.saved(encryptor.encrypt_symmetric(plain))

    def decrypted(self, content: bytes) -> Any:
        plain = seal.Plaintext()
        seal.Decryptor(self.context, self._secret).decrypt(self.loaded(content), plain)
        return plain

    def opened(self, replies: Iterable[bytes], width: int, outputs: int) -> Array:
        sums = np.array([sum(self.encoder.decode_complex(self.decrypted(x))) for x in replies])
        sums = sums.reshape(-1, outputs)
        return np.stack([sums.real, sums.imag], axis=1).reshape(-1, outputs)[:width]


def replies(
    basis: Iterator[bytes], width: int, residuals: Array, deviation: float, key: bytes
) -> Iterator[bytes]:
    """For each pair of columns and each output. The noise is drawn from `key`."""
    scheme, outputs = Scheme(), residuals.shape[1]
    encryptor = seal.Encryptor(scheme.context, scheme.loaded(next(basis), seal.PublicKey))
    factors = [
        [scheme.encoded(x, _RESIDUAL_SCALE) for x in residuals[start : start + SLOTS].T]
        for start in range(0, len(residuals), SLOTS)
    ]
    factors = [[None if x.is_zero() else x for x in block] for block in factors]  # SEAL refuses 0
    term, scale = seal.Ciphertext(), _ROW_SCALE * _RESIDUAL_SCALE
    for pair in range(-(-width // 2)):
        totals = [seal.Ciphertext() for _ in range(outputs)]
        for output, total in enumerate(totals):
            # A fresh encryption hides r in the ciphertext, and masks that add up to 0 in the slots.
            encryptor.encrypt(scheme.encoded(_masks(), scale), total)
            # A plaintext of its own: added to the masks as doubles, it would lose the low bits
            # that cover the ciphertext's error. That error is r times what the key holder knows.
            noise = _slots(subkey(key, pair, output)) * deviation / np.sqrt(SLOTS)
            scheme.evaluator.add_plain_inplace(total, scheme.encoded(noise, scale))
        for block in factors:
            rows = scheme.loaded(next(basis))
            for total, factor in zip(totals, block, strict=True):
                if factor is not None:
                    scheme.evaluator.multiply_plain(rows, factor, term)
                    scheme.evaluator.add_inplace(total, term)
        yield from map(scheme.saved, totals)


def _masks() -> Array:
    drawn = _slots(os.urandom(32)) * _MASK
    return drawn - drawn.mean()  # type: ignore[no-any-return]


def _slots(key: bytes) -> Array:
    return rotation.normal(key, 2 * SLOTS).astype(np.float64).view(np.complex128)


def _context(seed: bytes | None = None) -> Any:
    parameters = seal.EncryptionParameters(seal.SCHEME_TYPE.CKKS)
    parameters.set_poly_modulus_degree(2 * SLOTS)
    parameters.set_coeff_modulus(seal.CoeffModulus.Create(2 * SLOTS, _PRIMES))
    if seed is not None:
        words = np.frombuffer(seed, "<u8").tolist()
        parameters.set_random_generator(seal.Blake2xbPRNGFactory(words))
    return seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.TC128)
