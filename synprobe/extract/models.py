"""Finding and loading models. The quirks of transformers and of the Hub stay in this module."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download
from torch import nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from synprobe.errors import ModelError
from synprobe.store.files import printable
from synprobe.store.model_folders import folder_digest


@dataclass(frozen=True, kw_only=True)
class ModelSource:
    """One revision of one model, resolved once for its config, tokenizer and weights."""

    location: str
    revision: str
    local: bool
    trust_remote_code: bool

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
    def on_hub(cls, model: str, revision: str | None, *, trust_remote_code: bool) -> Self:
        commit = _commit(model, revision)
        if Path(model).is_dir():  # transformers would load the folder, and say nothing
            raise ModelError(f"the folder {model} here hides the Hub model of that name")
        return cls(
            location=model, revision=commit, local=False, trust_remote_code=trust_remote_code
        )

    @classmethod
    def in_folder(cls, model: str, *, trust_remote_code: bool) -> Self:
        folder = Path(model).resolve()
        digest = folder_digest(folder)
        return cls(
            location=str(folder), revision=digest, local=True, trust_remote_code=trust_remote_code
        )

    @property
    def name(self) -> str:
        return printable(Path(self.location).name) if self.local else self.location

    def config(self) -> Any:
        with self._loading("config"):
            return transformers.AutoConfig.from_pretrained(self.location, **self._options)

    def tokenizer(self) -> Any:
        with self._loading("tokenizer"):
            return transformers.AutoTokenizer.from_pretrained(self.location, **self._options)

    def pretrained(self) -> nn.Module:
        with self._loading("weights"):
            model, report = transformers.AutoModel.from_pretrained(
                self.location,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # so that they are reported, and refused below
                **self._options,
            )
        unloaded = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
        # No hidden state depends on the pooler, nor an encoder's on its decoder.
        if _has_decoder(model):
            unloaded = [key for key in unloaded if not key.startswith("decoder.")]
        if used := sorted(key for key in unloaded if "pooler" not in key):
            raise ModelError(
                f"the checkpoint of {self.name} has no fitting values for {len(used)} of the "
                f"model's weights, such as {used[0]}; its frozen states would be partly random"
            )
        return made_ready(model)

    def randomised(self, seed: int) -> nn.Module:
        """Built from the config on the CPU, so that every device gets the same twin."""
        config = self.config()
        with self._loading("config"), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return made_ready(
                transformers.AutoModel.from_config(
                    config, dtype=torch.float32, trust_remote_code=self.trust_remote_code
                )
            )

    @property
    def _options(self) -> dict[str, Any]:
        revision = None if self.local else self.revision
        return {"revision": revision, "trust_remote_code": self.trust_remote_code}

    @contextmanager
    def _loading(self, what: str) -> Iterator[None]:
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            yield
        except Exception as error:  # transformers and its loaders raise every kind
            reason = str(error).strip().split("\n")[0] or type(error).__name__
            if "trust_remote_code" in str(error):
                reason = "it comes with custom code; read that, then pass --trust-remote-code"
            raise ModelError(f"cannot load the {what} of {self.name}: {reason}") from error
        finally:
            transformers.logging.set_verbosity(verbosity)


def _commit(model: str, revision: str | None) -> str:
    try:
        # The snapshot folder is named after the commit.
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except hub_errors.GatedRepoError:
        problem = "it is gated; accept its terms on the Hugging Face Hub and run `hf auth login`"
    except hub_errors.RevisionNotFoundError:
        problem = f"it has no revision {revision!r}"
    except (OSError, hub_errors.HFValidationError, hub_errors.EntryNotFoundError):
        problem = (
            "it is no folder here, and the Hugging Face Hub gave no such model; "
            "check the name, the network and, for a private model, `hf auth login`"
        )
    raise ModelError(f"cannot find the model {model!r}: {problem}")


def _has_decoder(model: Any) -> bool:
    return hasattr(model, "encoder") and hasattr(model, "decoder")


def made_ready(model: Any) -> nn.Module:
    model = model.encoder if _has_decoder(model) else model
    model.config.use_cache = False
    for module in list(model.modules()):
        for name, child in module.named_children():
            if child._forward_hooks or child._forward_pre_hooks:
                continue  # a user's own, which a stand-in would lose
            if isinstance(child, NewGELUActivation):  # the same function in one kernel, not eight
                setattr(module, name, nn.GELU(approximate="tanh"))
            elif isinstance(child, Conv1D):  # GPT-2's name for a transposed linear layer
                linear = nn.Linear(child.nx, child.nf, device="meta")
                linear.weight, linear.bias = nn.Parameter(child.weight.T.contiguous()), child.bias
                setattr(module, name, linear)
    ready: nn.Module = model.eval()
    return ready


def position_limit(model: Any, tokenizer: Any, spare: int) -> int:
    """The longest input that leaves `spare` of the model's positions for padding."""
    limits = [tokenizer.model_max_length, 2**15]
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    if positions is not None and positions > 0:
        # RoBERTa and its kin count positions from after the padding index.
        table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        limits.append(positions - spare - (0 if padding is None else padding + 1))
    return int(min(limits))
