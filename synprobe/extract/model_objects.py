"""A model that the user has already loaded. It is copied, so that theirs stays as it is."""

import copy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import torch
import xxhash
from torch import nn

from synprobe.errors import ModelError
from synprobe.extract.models import ModelSource, made_ready
from synprobe.specs.extraction import ModelObject
from synprobe.store.files import printable


@dataclass(frozen=True, kw_only=True)
class ObjectSource(ModelSource):
    given: ModelObject

    @classmethod
    def of(cls, given: ModelObject, *, trust_remote_code: bool) -> Self:
        if not hasattr(given.model, "base_model") or not callable(given.tokenizer):
            raise ModelError("ModelObject takes a transformers model, then its tokenizer")
        if any(p.is_meta or not p.is_floating_point() for p in given.model.parameters()):
            raise ModelError(f"{given.name} is quantised or offloaded; load it whole")
        source = cls(
            location="", revision="", local=True, trust_remote_code=trust_remote_code, given=given
        )
        return replace(source, revision=source._digest())

    @property
    def name(self) -> str:
        return printable(self.given.name)

    def config(self) -> Any:
        return copy.deepcopy(self.given.model.config)

    def tokenizer(self) -> Any:
        return self.given.tokenizer

    def pretrained(self) -> nn.Module:
        model = self.given.model
        while model.base_model is not model:  # past a task head, or an adapter's wrapper
            model = model.base_model
        # Copied straight to main memory: the device may have no room for a second model.
        copies = {
            id(weights): nn.Parameter(weights.detach().to("cpu", torch.float32, copy=True))
            for weights in model.parameters()
        }
        return made_ready(copy.deepcopy(model, copies).to("cpu", torch.float32))

    def _digest(self) -> str:
        """Of its weights, and of what it does, which also covers hooks and replaced modules."""
        model = self.pretrained()
        ids = self.given.tokenizer("A trial , of 12 or so words .", return_tensors="pt").input_ids
        with self._loading("states"), torch.no_grad():
            states = model(input_ids=ids, output_hidden_states=True).hidden_states
        hasher = xxhash.xxh3_128(f"{model}{self.config().to_json_string()}".encode())
        for tensor in chain(model.parameters(), states):
            hasher.update(tensor.detach().contiguous().numpy().data)
        return hasher.hexdigest()
