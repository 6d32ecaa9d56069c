"""One model revision, with the aligner and encoder that suit it. No weight is read until needed."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import torch
import xxhash

from synprobe.errors import ModelError, as_message
from synprobe.extract.canine import CanineForward, CharacterAligner
from synprobe.extract.encoder import Encoder
from synprobe.extract.forward import Forward
from synprobe.extract.memory_dump import MemoryDump
from synprobe.extract.model_objects import ObjectSource
from synprobe.extract.models import ModelSource
from synprobe.extract.passes import Passes
from synprobe.extract.placement import Limits
from synprobe.extract.skeletons import joined, made_ready, position_limit
from synprobe.extract.slow_tokens import WordByWordAligner
from synprobe.extract.text import Text
from synprobe.extract.tokens import Aligner
from synprobe.extract.trial import Behaviour, try_out
from synprobe.extract.twins import TwinWeights
from synprobe.hardware import Hardware
from synprobe.specs.extraction import ModelObject
from synprobe.store.files import printable
from synprobe.store.manifest import LayerInfo, ModelInfo
from synprobe.store.model_folders import training_step

_SPECIAL_CASES: dict[str, tuple[type[Aligner], type[Forward]]] = {
    "canine": (CharacterAligner, CanineForward)
}


class LoadedModel:
    def __init__(self, source: ModelSource) -> None:
        self.source = source
        model_type = source.config().model_type
        self.tokenizer = source.tokenizer()
        usual = Aligner if self.tokenizer.is_fast else WordByWordAligner, Forward
        aligner, self._forward_type = _SPECIAL_CASES.get(model_type, usual)
        self.aligner = aligner(self.tokenizer, source.name)
        self._recorded: ModelInfo | None = None

    @classmethod
    def recorded(
        cls, info: ModelInfo, given: str | ModelObject | None, *, trust_remote_code: bool
    ) -> Self:
        """The very model that a cache was made with."""
        if not info.local:
            source = ModelSource.on_hub(
                info.name, info.revision, trust_remote_code=trust_remote_code, base=info.base
            )
        elif given is None:
            raise ModelError(
                f"this needs the local model {info.name}; a cache holds no paths, "
                "so name that folder with --model"
            )
        else:
            source = resolve_model(given, trust_remote_code=trust_remote_code)
        if (source.revision, source.base and source.base.revision) != (info.revision, info.base):
            raise ModelError(
                f"the files of {source.name} are not those that this cache was made with"
            )
        model = cls(source)
        model._recorded = info
        return model

    @property
    def info(self) -> ModelInfo:
        """What a cache records of it. That of `recorded` has the names that its cache has."""
        found, recorded = self._tried[1], self._recorded
        if recorded is None:
            return found
        labels = ("name", "checkpoint", "step", "architecture")
        found = msgspec.structs.replace(found, **{f: getattr(recorded, f) for f in labels})
        if recorded.architecture is None and self.behaviour.omits_embeddings:
            raise ModelError(
                f"an earlier synprobe numbered the layers of {found.name} one too low; "
                "extract again"
            )
        return found

    @property
    def behaviour(self) -> Behaviour:
        return self._tried[0]

    def encoder(self, *, random_seed: int | None = None) -> Encoder:
        """The pretrained model, or its random twin of this seed: whole, in float32, trainable."""
        encoder = self.unloaded(random_seed=random_seed)
        encoder.load_whole()
        return encoder

    def unloaded(self, *, random_seed: int | None = None) -> Encoder:
        """The same before any weight is read, for `Passes` to run within a memory budget."""
        source, info = self.source, self.info
        if random_seed is None:
            skeleton = source.skeleton()
            weights = source.weights(skeleton)
        else:
            skeleton, drawn_from = (source.twin_skeleton(random_seed) for _ in range(2))
            with source.loading("twin"):
                weights = TwinWeights(drawn_from, random_seed, self._table_name(drawn_from))
        return Encoder(skeleton, weights, self._forward, self.behaviour, info)

    def _forward(self, model: Any) -> Forward:
        return self._forward_type(model, self.source.name, self.tokenizer.pad_token_id or 0)

    def _table_name(self, skeleton: Any) -> str | None:
        model, part = made_ready(skeleton)
        table = self._forward(model).table()
        names = (name for name, module in model.named_modules() if module is table)
        return next((joined(part, name, "weight") for name in names), None)

    @cached_property
    def _tried(self) -> tuple[Behaviour, ModelInfo]:
        source = self.source
        model, _ = made_ready(source.skeleton())
        try:
            forward = self._forward(model)
            forward.device = source.home
            with source.quiet():
                behaviour = try_out(forward)
        except (TypeError, ValueError, AttributeError, RuntimeError, IndexError) as error:
            if as_message(error):
                raise
            raise ModelError(
                f"{source.name} does not turn token ids into hidden states: {error}"
            ) from error
        prefix, suffix = self.aligner.frame(causal=behaviour.causal)
        described = forward.layer_descriptions(len(behaviour.widths))
        positions = position_limit(model, self.tokenizer, forward.spare_positions())
        return behaviour, ModelInfo(
            name=source.name,
            revision=source.revision,
            local=source.local,
            causal=behaviour.causal,
            unit=self.aligner.unit,
            layers=tuple(
                LayerInfo(description=text, width=width)
                for text, width in zip(described, behaviour.widths, strict=True)
            ),
            prefix_ids=prefix,
            suffix_ids=suffix,
            window=positions - len(prefix) - len(suffix),
            checkpoint=source.checkpoint and printable(source.checkpoint),
            step=training_step(source.checkpoint or ""),
            base=source.base.revision if source.base else None,
            architecture=source.architecture(),
        )


def resolve_model(
    model: str | ModelObject,
    revision: str | None = None,
    *,
    trust_remote_code: bool,
    checkpoint: str | None = None,
) -> ModelSource:
    """`checkpoint` names it in place of its revision or folder."""
    if isinstance(model, ModelObject):
        source: ModelSource = _object_source(model, trust_remote_code)
    else:
        source = ModelSource.resolve(model, revision, trust_remote_code=trust_remote_code)
    return replace(source, checkpoint=checkpoint or source.checkpoint)


def _object_source(given: ModelObject, trust_remote_code: bool) -> ObjectSource:
    """It is known by its weights and by what it does, which covers hooks and replaced modules."""
    source = ObjectSource.of(given, trust_remote_code=trust_remote_code)
    model = LoadedModel(source)
    text = "A trial , of 12 or so words ."
    split = model.aligner.tokenise([Text(text, [0], [len(text)])], word_rows=False)
    states = MemoryDump("trial", split, range(len(model.info.layers)), None)
    Passes(model.unloaded(), states, Hardware(source.home, "float32"), Limits()).run()
    hasher = xxhash.xxh3_128(source.description().encode())
    for tensor in source.tensors():
        hasher.update(tensor.detach().to("cpu", torch.float32).contiguous().numpy().data)
    for rows in states.rows.values():
        hasher.update(np.ascontiguousarray(rows).data)
    return replace(source, revision=hasher.hexdigest())
