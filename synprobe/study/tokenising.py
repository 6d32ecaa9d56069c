"""Moved to `synprobe.extract.tokenising`."""

from synprobe.extract.tokenising import token_arrays, token_digest, tokenise_treebank

__all__ = ["token_arrays", "token_digest", "tokenise_treebank"]
