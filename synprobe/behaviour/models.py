"""From a spec to the language model that it names."""

from unicodedata import normalize

from synprobe.extract.language_model import LanguageModel
from synprobe.extract.loading import LoadedModel, resolve_model
from synprobe.extract.placement import Limits
from synprobe.extract.text import Text, build_text
from synprobe.hardware import Hardware
from synprobe.specs.behaviour import LanguageModelSpec
from synprobe.syntax.trees import Sentence


def language_model(spec: LanguageModelSpec, precision: str) -> LanguageModel:
    """No weight is read yet."""
    hardware = Hardware.choose(spec.device, precision)
    source = resolve_model(
        spec.model,
        spec.revision,
        trust_remote_code=spec.trust_remote_code,
        checkpoint=spec.checkpoint,
    )
    limits = Limits(memory=spec.memory, device_map=spec.device_map, batch_tokens=spec.batch_tokens)
    return LanguageModel(LoadedModel(source), hardware, limits)


def text_of(words: list[str], spaces: list[bool], *, before: str = "") -> Text:
    """`spaces` says which words have one after them. Accents are joined to their letters, as in
    nearly all text that models learn from."""
    sentence = Sentence(
        words=tuple(normalize("NFC", word) for word in words), space_after=tuple(spaces)
    )
    text = build_text(sentence, natural=True, unspaced=False)
    starts, stops = ([len(before) + place for place in ends] for ends in (text.starts, text.stops))
    return Text(before + text.string, starts, stops)
