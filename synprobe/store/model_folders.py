"""A model is known by its files or its commit. Needs no torch, so that selecting by it is quick."""

import json
import re
from pathlib import Path
from typing import Any

import xxhash

from synprobe.errors import ModelError

ADAPTER_CONFIG = "adapter_config.json"
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_MODEL_FILES = (
    *("*.json", "*.txt", "*.model", "*.py", "*.safetensors", "pytorch_model*.bin"),
    *("adapter_model.bin", "*.codes", "*.spm", "*.tiktoken", "tokenizer.model.*"),
)
_COMMIT = re.compile("[0-9a-f]{40}")
_STEP = re.compile(
    r"(?<![a-z])(?:global)?(?:steps?|checkpoint|ckpt|iter(?:ation)?)[-_=]?(\d{1,15})(k?)(?![a-z\d])"
)


def folder_digest(folder: Path) -> str:
    """Of all that decides a model's vectors. For an adapter, that includes its base model."""
    if not any((folder / name).is_file() for name in ("config.json", ADAPTER_CONFIG)):
        if any(folder.glob("*.gguf")):
            raise ModelError(f"{folder} holds a GGUF model, which is quantised; give the original")
        raise ModelError(f"{folder} is not a model folder: it has no config.json")
    paths = {path for pattern in _MODEL_FILES for path in folder.glob(pattern)}
    for index in (folder / name for name in WEIGHT_FILES if name.endswith(".json")):
        paths.update(folder / shard for shard in (shard_names(index) if index.exists() else ()))
    hasher = xxhash.xxh3_128()
    for path in sorted(path for path in paths if path.is_file()):
        hasher.update(f"{path.name}:{path.stat().st_size}:".encode())
        with path.open("rb") as file:
            while block := file.read(2**22):
                hasher.update(block)
    if is_bare_adapter(folder):
        base, revision = adapter_base(folder / ADAPTER_CONFIG)
        is_folder = Path(base).is_dir()
        hasher.update(
            (folder_digest(Path(base)) if is_folder else base_commit(base, revision)).encode()
        )
    return hasher.hexdigest()


def is_bare_adapter(folder: Path) -> bool:
    """Whether it holds an adapter whose base weights are elsewhere."""
    has_weights = any((folder / name).exists() for name in WEIGHT_FILES)
    return (folder / ADAPTER_CONFIG).is_file() and not has_weights


def adapter_base(config: Path) -> tuple[str, str | None]:
    """The folder or Hub name, and the revision, of the model that an adapter was trained on."""
    fields = read_json(config)
    base = fields.get("base_model_name_or_path")
    if not base or not isinstance(base, str):
        raise ModelError(f"{config} names no base model; set its base_model_name_or_path")
    # A relative path holds from where training ran, which is usually above the adapter.
    is_path = base.startswith(".") or base.count("/") > 1
    for start in (Path(), *(config.absolute().parents if is_path else ())):
        if is_bare_adapter(start / base):
            raise ModelError(f"{config} names another adapter as its base; merge that one first")
        if (start / base / "config.json").is_file():
            return str(start / base), None
    return base, fields.get("revision")


def base_commit(model: str, revision: str | None) -> str:
    """An adapter names no commit of its base, so one that is already here is kept to."""
    config = fetched_file(model, revision, "config.json")
    return config.parent.name if config else hub_commit(model, revision)


def shard_names(index: Path) -> list[str]:
    """The files that a sharded checkpoint's index lists."""
    shards = read_json(index).get("weight_map")
    if not isinstance(shards, dict):
        raise ModelError(f"{index} is damaged: it has no weight_map")
    return sorted(set(map(str, shards.values())))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is damaged: {error}") from None


def fetched_file(model: str, revision: str | None, name: str) -> Path | None:
    """A file of a Hub model, if it is already on this machine. Makes no request."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        found = try_to_load_from_cache(model, name, revision=revision)
    except errors.HFValidationError:
        return None
    return Path(found) if isinstance(found, str) else None


def hub_commit(model: str, revision: str | None) -> str:
    """The commit that a revision stands for. One that is a commit, and here, takes no request."""
    from huggingface_hub import errors, hf_hub_download

    names = ("config.json", ADAPTER_CONFIG)
    if revision and is_commit(revision) and any(fetched_file(model, revision, n) for n in names):
        return revision
    problem = (
        "it is no folder here, and the Hugging Face Hub gave no such model; "
        "check the name, the network and, for a private model, `hf auth login`"
    )
    for name in names:
        try:
            # The snapshot folder is named after the commit.
            return Path(hf_hub_download(model, name, revision=revision)).parent.name
        except errors.GatedRepoError:
            problem = (
                "it is gated; accept its terms on the Hugging Face Hub and run `hf auth login`"
            )
        except errors.RevisionNotFoundError:
            problem = f"it has no revision {revision!r}"
        except errors.RemoteEntryNotFoundError:
            problem = "it has no config.json; a GGUF model is quantised, so give the original"
            continue
        except (OSError, errors.HFValidationError, errors.EntryNotFoundError):
            if adapter := fetched_file(model, revision, ADAPTER_CONFIG):
                return adapter.parent.name
        break
    raise ModelError(f"cannot find the model {model!r}: {problem}")


def is_commit(revision: str) -> bool:
    return _COMMIT.fullmatch(revision) is not None


def training_step(name: str) -> int | None:
    """The step in a name such as `step1000`, `checkpoint-500` or `stage1-step20k-tokens84B`."""
    match = _STEP.search(name.lower())
    return None if match is None else int(match[1]) * (1000 if match[2] else 1)
