"""One model revision, with the aligner and encoder that suit it."""

from synprobe.extract.canine import CanineEncoder, CharacterAligner
from synprobe.extract.encoder import Encoder
from synprobe.extract.models import ModelSource
from synprobe.extract.tokens import Aligner

_SPECIAL_CASES: dict[str, tuple[type[Aligner], type[Encoder]]] = {
    "canine": (CharacterAligner, CanineEncoder)
}


class LoadedModel:
    def __init__(self, source: ModelSource) -> None:
        self.source = source
        aligner, self._encoder = _SPECIAL_CASES.get(source.config().model_type, (Aligner, Encoder))
        self._tokenizer = source.tokenizer()
        self.aligner = aligner(self._tokenizer, source.name)

    def encoder(self, *, random_seed: int | None = None) -> Encoder:
        """The pretrained model, or its random twin of this seed."""
        source = self.source
        model = source.pretrained() if random_seed is None else source.randomised(random_seed)
        return self._encoder(model, source, self._tokenizer, self.aligner)
