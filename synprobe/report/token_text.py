"""Tokens as people can read them. Many tokenizers spell bytes, which hides all but Latin text."""

import codecs
import re
from collections.abc import Sequence

_PART_OF_A_CHARACTER = "…"
_SPACE = "▁"
# Byte-level tokenizers spell a visible byte as itself, and the others from U+0100 upwards.
_VISIBLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
_BYTE_OF = {chr(b): b for b in _VISIBLE} | {chr(256 + n): b for n, b in enumerate(_HIDDEN)}


def readable(sentences: Sequence[Sequence[str]]) -> list[list[str]]:
    """A character stands at its last token. All of a split is needed to tell its spelling."""
    try:
        return [
            _decoded([_lone_byte(p) or bytes(_BYTE_OF[c] for c in p) for p in pieces])
            for pieces in sentences
        ]
    except (KeyError, UnicodeDecodeError):  # not byte-level
        return [_decoded([_lone_byte(p) or p.encode() for p in s], "replace") for s in sentences]


def _lone_byte(piece: str) -> bytes:
    """SentencePiece's fallback for a character that it lacks."""
    return bytes.fromhex(piece[3:5]) if re.fullmatch("<0x[0-9A-F]{2}>", piece) else b""


def _decoded(tokens: Sequence[bytes], errors: str = "strict") -> list[str]:
    decoder = codecs.getincrementaldecoder("utf-8")(errors)
    texts = [decoder.decode(token, final=n == len(tokens)) for n, token in enumerate(tokens, 1)]
    return [text.replace(" ", _SPACE) or _PART_OF_A_CHARACTER for text in texts]
