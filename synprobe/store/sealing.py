"""Encryption under a key that only a treebank's own words and trees give.

docs/cache-format.md specifies it, with what it does and does not protect.
"""

import hashlib
import hmac
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from synprobe.errors import CacheError
from synprobe.specs.treebank import SPLITS
from synprobe.store.files import digest
from synprobe.syntax.trees import Sentence, TreeKind

Splits = Mapping[str, Sequence[Sentence]]

# Anyone can test a guess against a sealed file, so a text that could be guessed is no key.
FEWEST_WORDS = 25
SALT_BYTES = 16
_NONCE_END = SALT_BYTES + 12
_SEAL_BYTES = _NONCE_END + 16  # salt, nonce and tag
_PIECE_BYTES = 2**16
_PURPOSE = b"synprobe seal 1"


def new_salt() -> bytes:
    return secrets.token_bytes(SALT_BYTES)


def is_guessable(sentences: Sequence[Sentence]) -> bool:
    """Whether they are so few that a digest of them, or a key, might give them away."""
    return sum(map(len, {sentence.words for sentence in sentences})) < FEWEST_WORDS


def words_and_trees(sentences: Sequence[Sentence], kinds: Sequence[TreeKind]) -> list[list[Any]]:
    """All that a key is made of: nothing that depends on a file's form or its other columns."""
    rows: list[list[Any]] = []
    for sentence in sentences:
        rows.append([sentence.words])
        if "dependencies" in kinds and (arcs := sentence.dependencies):
            rows[-1] += [arcs.heads, arcs.relations]
        if "constituents" in kinds and (phrases := sentence.constituents):
            rows[-1] += [phrases.tags, phrases.brackets]
    return rows


class Key:
    """Seals and opens with AES-256-GCM. Content is bound to a label, which names its place.
    Opening raises ValueError under another key or label, or if anything was changed."""

    def __init__(self, material: bytes) -> None:
        self._material = material
        self._derived: dict[bytes, tuple[bytes, bytes]] = {}

    @classmethod
    def of(cls, splits: Splits, kinds: Sequence[TreeKind]) -> Self:
        """The key of a treebank's trees of these kinds. It takes every split."""
        if is_guessable([sentence for split in splits.values() for sentence in split]):
            raise CacheError(
                f"a treebank of under {FEWEST_WORDS} words could be guessed, so it cannot seal "
                "anything; share it with its text, or not at all"
            )
        rows = [words_and_trees(splits.get(split, ()), kinds) for split in SPLITS]
        return cls(msgspec.json.encode(rows))

    def seal_rows(self, rows: NDArray[Any], label: str, salt: bytes) -> tuple[NDArray[Any], str]:
        """Ciphertext of the same shape and type; and its seal: salt, nonce and tag in hex."""
        cipher_key, nonce_key = self._keys(salt)
        # The nonce follows from place and content. So a resumed push sends the same bytes,
        # while other content in the same place never meets the same nonce.
        mixed = hmac.digest(nonce_key, f"{digest(rows)} {label}".encode(), hashlib.sha256)
        nonce = mixed[: _NONCE_END - SALT_BYTES]
        encryptor = Cipher(algorithms.AES(cipher_key), modes.GCM(nonce)).encryptor()
        sealed = _passed_through(encryptor, rows.copy(), label)
        return sealed, (salt + nonce + encryptor.tag).hex()

    def open_rows(self, sealed: NDArray[Any], label: str, seal: str) -> NDArray[Any]:
        """In place: `sealed` becomes the rows."""
        parts = bytes.fromhex(seal)
        mode = modes.GCM(parts[SALT_BYTES:_NONCE_END], parts[_NONCE_END:])
        cipher = Cipher(algorithms.AES(self._keys(parts[:SALT_BYTES])[0]), mode)
        try:
            return _passed_through(cipher.decryptor(), sealed, label)
        except InvalidTag:
            raise ValueError("its seal is broken") from None

    def seal_bytes(self, content: bytes, label: str, salt: bytes | None = None) -> bytes:
        """The seal, and then the ciphertext. The salt is a new one unless it is given."""
        sealed, seal = self.seal_rows(np.frombuffer(content, np.uint8), label, salt or new_salt())
        return bytes.fromhex(seal) + sealed.tobytes()

    def open_bytes(self, sealed: bytes, label: str) -> bytes:
        rows = np.frombuffer(sealed, np.uint8)[_SEAL_BYTES:].copy()
        return self.open_rows(rows, label, sealed[:_SEAL_BYTES].hex()).tobytes()

    def _keys(self, salt: bytes) -> tuple[bytes, bytes]:
        if salt not in self._derived:
            both = HKDF(SHA256(), length=64, salt=salt, info=_PURPOSE).derive(self._material)
            self._derived[salt] = both[:32], both[32:]
        return self._derived[salt]


def _passed_through(cipher: Any, rows: NDArray[Any], label: str) -> NDArray[Any]:
    """In place, piece by piece: fresh memory for each chunk costs more than the cipher does."""
    content = np.frombuffer(rows.data, np.uint8).data
    cipher.authenticate_additional_data(label.encode())
    for start in range(0, len(content), _PIECE_BYTES):
        piece = content[start : start + _PIECE_BYTES]
        piece[:] = cipher.update(piece)
    cipher.finalize()
    return rows
