"""Finding a model's files, in a folder or on the Hub. What is already here takes no request."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from transformers.dynamic_module_utils import get_class_from_dynamic_module

from synprobe.errors import ModelError, SynprobeError, as_message
from synprobe.extract.adapters import AdaptedWeights
from synprobe.extract.checkpoints import CheckpointWeights
from synprobe.extract.skeletons import Weights, build_skeleton
from synprobe.extract.tokens import lacks_vocabulary
from synprobe.store.files import digest, identity_of, printable
from synprobe.store.model_folders import (
    ADAPTER_CONFIG,
    WEIGHT_FILES,
    adapter_base,
    base_commit,
    folder_digest,
    hub_commit,
    is_commit,
    shard_names,
    training_step,
)

_ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
_QUANTISATION = ("quantization_config", "quantization")
# These say how a checkpoint was saved or used, and change no twin.
_INCIDENTAL = {"_name_or_path", "architectures", "dtype", "transformers_version", "use_cache"}


@dataclass(frozen=True, kw_only=True)
class ModelSource:
    """One revision of one model, resolved once for its config, tokenizer and weights."""

    location: str
    revision: str
    local: bool
    trust_remote_code: bool
    checkpoint: str | None = None  # the name of its revision, or of its folder if that has a step
    base: "ModelSource | None" = None  # of an adapter that comes without its base weights

    @classmethod
    def resolve(
        cls, model: str, revision: str | None = None, *, trust_remote_code: bool = False
    ) -> Self:
        if not Path(model).is_dir():
            return cls.on_hub(model, revision, trust_remote_code=trust_remote_code)
        if revision is not None:
            raise ModelError(f"--revision is for models on the Hub, and {model} is a folder")
        return cls.in_folder(model, trust_remote_code=trust_remote_code)

    @classmethod
    def on_hub(
        cls, model: str, revision: str | None, *, trust_remote_code: bool, base: str | None = None
    ) -> Self:
        """`base` is the commit of an adapter's base model, if that is known."""
        commit = hub_commit(model, revision)
        if Path(model).is_dir():  # transformers would load the folder, and say nothing
            raise ModelError(f"the folder {model} here hides the Hub model of that name")
        is_named = revision not in (None, "main", commit, commit[:7])
        source = cls(
            location=model,
            revision=commit,
            local=False,
            trust_remote_code=trust_remote_code,
            checkpoint=revision if is_named else None,
        )
        is_pinned = revision is not None and is_commit(revision)
        if not (is_pinned and source._fetched([*WEIGHT_FILES, *_ADAPTER_FILES])):
            # Offline, what is here is all that counts.
            with source.loading("files"), suppress(hub_errors.LocalEntryNotFoundError):
                if source._file(ADAPTER_CONFIG):
                    source._file("tokenizer_config.json")
                    if source._file("config.json"):
                        source._file(*WEIGHT_FILES)
        return source._with_base(base)

    @classmethod
    def in_folder(cls, model: str, *, trust_remote_code: bool) -> Self:
        folder = Path(model).resolve()
        return cls(
            location=str(folder),
            revision=folder_digest(folder),
            local=True,
            trust_remote_code=trust_remote_code,
            checkpoint=None if training_step(folder.name) is None else folder.name,
        )._with_base(None)

    @property
    def name(self) -> str:
        return printable(Path(self.location).name) if self.local else self.location

    @property
    def home(self) -> torch.device:
        """Where tensors that the model's own code refers to are."""
        return torch.device("cpu")

    def config(self) -> Any:
        if self.base:
            return self.base.config()
        with self.loading("config"):
            config = self._from_pretrained(transformers.AutoConfig, "config.json")
        config.name_or_path = self.location  # some tokenizers are chosen by it
        parts = (config, config.get_text_config())
        for scheme in (getattr(part, key, None) for part in parts for key in _QUANTISATION):
            if scheme:
                raise quantised(self.name, scheme)
        return config

    def architecture(self) -> str:
        """A digest of all that its random twins depend on."""
        if self.base:
            return self.base.architecture()
        config = self.config()
        code: list[str] = []
        if self.trust_remote_code and getattr(config, "auto_map", None):
            files = sorted(Path(self.location).glob("*.py")) if self.local and self.location else []
            code = [digest(path.read_bytes()) for path in files] or [self.revision]
        return identity_of([repr(_essentials(config.to_dict())), code])

    def tokenizer(self) -> Any:
        with self.loading("tokenizer"):
            if self.base and not self._fetched(["tokenizer_config.json"]):
                return self.base.tokenizer()
            return self._from_pretrained(
                transformers.AutoTokenizer, "tokenizer_config.json", config=self.config()
            )

    def skeleton(self) -> Any:
        """The model without its matrices."""
        return self.twin_skeleton(0)

    def twin_skeleton(self, seed: int, auto: Any = transformers.AutoModel) -> Any:
        """That of its config alone, with the vectors that this seed draws. `auto` picks a head."""
        if self.base:
            return self.base.twin_skeleton(seed, auto)
        config = self.config()
        with self.loading("config"):
            return build_skeleton(self._constructor(config, auto), config, seed)

    def weights(self, skeleton: Any) -> Weights:
        """The pretrained weights, checked against the skeleton but not yet read."""
        with self.loading("weights"):
            weights = (
                self.base.weights(skeleton)
                if self.base
                else CheckpointWeights(self._weight_files(), skeleton, self.name)
            )
            if adapter := self._adapter_file():
                return AdaptedWeights(weights, adapter, skeleton, self.name)
            return weights

    def fetch(self) -> None:
        """Download the weights, for jobs that will have no network."""
        with self.loading("weights"):
            if self.base:
                self.base.fetch()
            else:
                self._weight_files()
            self._adapter_file()

    @contextmanager
    def quiet(self) -> Iterator[None]:
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            yield
        finally:
            transformers.logging.set_verbosity(verbosity)

    @contextmanager
    def loading(self, what: str) -> Iterator[None]:
        """Turns what transformers raises into one line."""
        try:
            with self.quiet():
                yield
        except Exception as error:  # transformers and its loaders raise every kind
            if isinstance(error, SynprobeError) or as_message(error):
                raise
            reason = str(error).strip().split("\n")[0] or type(error).__name__
            if "trust_remote_code" in str(error):
                reason = "it comes with custom code; read that, then pass --trust-remote-code"
            raise ModelError(f"cannot load the {what} of {self.name}: {reason}") from error

    def _from_pretrained(self, loader: Any, first_file: str, **options: Any) -> Any:
        options["trust_remote_code"] = self.trust_remote_code
        if self.local:
            return loader.from_pretrained(self.location, **options)
        config = self._fetched(["config.json", ADAPTER_CONFIG])
        if config and (self._is_known(first_file) or self._fetched(WEIGHT_FILES)):
            # By its name, transformers would ask the Hub. What is missing here is fetched below.
            with suppress(Exception):
                loaded = loader.from_pretrained(config.parent, **options)
                if loader is transformers.AutoConfig or not lacks_vocabulary(loaded):
                    return loaded
        return loader.from_pretrained(self.location, revision=self.revision, **options)

    def _constructor(self, config: Any, auto: Any) -> Callable[..., Any]:
        own_class = getattr(config, "auto_map", {}).get(auto.__name__)
        if not (own_class and self.trust_remote_code and self.location):
            return partial(auto.from_config, trust_remote_code=self.trust_remote_code)
        # from_config would run the code of the main branch.
        revision = None if self.local else self.revision
        kind: Any = get_class_from_dynamic_module(own_class, self.location, revision=revision)
        kind.register_for_auto_class(auto)
        construct: Callable[..., Any] = kind._from_config
        return construct

    def _with_base(self, commit: str | None) -> Self:
        config = self._fetched([ADAPTER_CONFIG])
        if config is None or self._fetched(WEIGHT_FILES):
            return self
        model, revision = adapter_base(config)
        if not Path(model).is_dir():
            revision = commit or base_commit(model, revision)
        base = ModelSource.resolve(model, revision, trust_remote_code=self.trust_remote_code)
        return replace(self, base=base)

    def _weight_files(self) -> list[Path]:
        first = self._file(*WEIGHT_FILES)
        if first is None:
            raise ModelError(f"{self.name} has no weights: no {WEIGHT_FILES[0]} or the like")
        if first.suffix != ".json":
            return [first]
        return [self._required(shard) for shard in shard_names(first)]

    def _adapter_file(self) -> Path | None:
        return self._required(*_ADAPTER_FILES) if self._fetched([ADAPTER_CONFIG]) else None

    def _required(self, *names: str) -> Path:
        if path := self._file(*names):
            return path
        raise ModelError(f"{self.name} lacks its file {names[0]}")

    def _file(self, *names: str) -> Path | None:
        """One of these files: the first that is here, or else the first that the Hub has."""
        if (path := self._fetched(names)) or self.local:
            return path
        for name in names:
            if not self._is_known(name):
                with suppress(hub_errors.RemoteEntryNotFoundError):
                    return Path(hf_hub_download(self.location, name, revision=self.revision))
        return None

    def _fetched(self, names: Sequence[str]) -> Path | None:
        for name in names:
            path = Path(self.location, name) if self.local else self._cached(name)
            if isinstance(path, str | Path) and Path(path).is_file():
                return Path(path)
        return None

    def _is_known(self, name: str) -> bool:
        """Whether the file was fetched, or the Hub has said that there is none."""
        return self._cached(name) is not None

    def _cached(self, name: str) -> object:
        return try_to_load_from_cache(self.location, name, revision=self.revision)


def quantised(name: str, scheme: Any) -> ModelError:
    fields = scheme if isinstance(scheme, dict) else getattr(scheme, "__dict__", {})
    method = fields.get("quant_method") or ("bitsandbytes" if "load_in_8bit" in fields else scheme)
    return ModelError(
        f"{name} is quantised ({getattr(method, 'value', method)}), which synprobe does not run; "
        "give the original checkpoint, which is streamed if it does not fit"
    )


def _essentials(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {str(k): _essentials(fields[k]) for k in sorted(fields.keys() - _INCIDENTAL, key=str)}
