"""A model in a folder is known by its files. Needs no torch, so that selecting by it is quick."""

from pathlib import Path

import xxhash

from synprobe.errors import ModelError

_MODEL_FILES = ("*.json", "*.txt", "*.model", "*.py", "*.safetensors", "pytorch_model*.bin")


def folder_digest(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise ModelError(f"{folder} is not a model folder: it has no config.json")
    hasher = xxhash.xxh3_128()
    for path in sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern)}):
        hasher.update(f"{path.name}:{path.stat().st_size}:".encode())
        with path.open("rb") as file:
            while block := file.read(2**22):
                hasher.update(block)
    return hasher.hexdigest()
