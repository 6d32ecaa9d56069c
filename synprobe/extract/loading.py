"""One model revision, with the aligner and encoder that suit it."""

from typing import Self

from synprobe.errors import ModelError
from synprobe.extract.canine import CanineEncoder, CharacterAligner
from synprobe.extract.encoder import Encoder
from synprobe.extract.model_objects import ObjectSource
from synprobe.extract.models import ModelSource
from synprobe.extract.tokens import Aligner
from synprobe.specs.extraction import ModelObject
from synprobe.store.manifest import ModelInfo

_SPECIAL_CASES: dict[str, tuple[type[Aligner], type[Encoder]]] = {
    "canine": (CharacterAligner, CanineEncoder)
}


class LoadedModel:
    def __init__(self, source: ModelSource) -> None:
        self.source = source
        aligner, self._encoder = _SPECIAL_CASES.get(source.config().model_type, (Aligner, Encoder))
        self._tokenizer = source.tokenizer()
        self.aligner = aligner(self._tokenizer, source.name)

    @classmethod
    def recorded(
        cls, info: ModelInfo, given: str | ModelObject | None, *, trust_remote_code: bool
    ) -> Self:
        """The very model that a cache was made with."""
        if not info.local:
            return cls(
                ModelSource.on_hub(info.name, info.revision, trust_remote_code=trust_remote_code)
            )
        if given is None:
            raise ModelError(
                f"this needs the local model {info.name}; a cache holds no paths, "
                "so name that folder with --model"
            )
        source = resolve_model(given, trust_remote_code=trust_remote_code)
        if source.revision != info.revision:
            raise ModelError(
                f"the files of {source.name} are not those that this cache was made with"
            )
        return cls(source)

    def encoder(self, *, random_seed: int | None = None) -> Encoder:
        """The pretrained model, or its random twin of this seed."""
        source = self.source
        model = source.pretrained() if random_seed is None else source.randomised(random_seed)
        return self._encoder(model, source, self._tokenizer, self.aligner)


def resolve_model(
    model: str | ModelObject, revision: str | None = None, *, trust_remote_code: bool
) -> ModelSource:
    if isinstance(model, ModelObject):
        return ObjectSource.of(model, trust_remote_code=trust_remote_code)
    return ModelSource.resolve(model, revision, trust_remote_code=trust_remote_code)
