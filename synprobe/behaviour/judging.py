"""Running items through a model, and seeing whether their predictions hold."""

from collections.abc import Sequence

from synprobe.behaviour.formulas import Region
from synprobe.behaviour.items import GOOD, Item, Regions
from synprobe.behaviour.models import text_of
from synprobe.extract.edited_passes import Edit
from synprobe.extract.language_model import LanguageModel
from synprobe.extract.text import Text
from synprobe.store.pair_results import Outcome

# A suite sets these apart, as regions or with spaces; no text that a model learned from did.
_CLINGING = (",", ".", ";", ":", "?", "!")


def outcomes(
    items: Sequence[Item], model: LanguageModel, edits: Sequence[Edit], start_token: bool
) -> list[Outcome]:
    """Of the intact model, then under each edit."""
    texts = [text_in(item, regions) for item in items for regions in item.sentences.values()]
    split = model.tokenise(texts)
    alignment = split.alignment
    # For each item, the tokens of each of its regions
    spans: list[dict[Region, slice]] = []
    sentences = zip(
        alignment.first_tokens.tolist(),
        alignment.token_counts.tolist(),
        alignment.first_words.tolist(),
        strict=True,
    )
    for item in items:
        spans.append({})
        for (name, regions), (first, count, word) in zip(
            item.sentences.items(), sentences, strict=False
        ):
            spans[-1][Region(name, None)], start = slice(first, first + count), first
            for number, content in () if item.is_pair else regions.items():
                word += len(content.split())
                stop = first + int(alignment.words[word - 1, 2]) if content else start
                spans[-1][Region(name, number)], start = slice(start, stop), stop
    every = model.surprisals(texts, split, edits, start_token=start_token)
    return [_judged(items, spans, bits.tolist()) for bits in every]


def text_in(item: Item, regions: Regions) -> Text:
    """One of the item's sentences, as the model reads it."""
    words = " ".join(regions.values()).split()
    spaces = [item.is_pair or word not in _CLINGING for word in words[1:]]
    return text_of(words, [*spaces, True])


def _judged(
    items: Sequence[Item], spans: Sequence[dict[Region, slice]], bits: list[float]
) -> Outcome:
    outcome = Outcome(holds=[], scores=[], bits=[], tokens=[])
    for item, span in zip(items, spans, strict=True):
        sums = {region: sum(bits[tokens]) for region, tokens in span.items()}
        sizes = {region: tokens.stop - tokens.start for region, tokens in span.items()}
        values = {r: sums[r] / max(sizes[r], 1) for r in span} if item.is_mean else sums
        wholes = [Region(name, None) for name in item.sentences]
        in_loss = [Region(GOOD, None)] if item.is_pair else wholes
        outcome.holds.append([formula.holds(values.__getitem__) for formula in item.predictions])
        outcome.scores.append([-sums[whole] for whole in wholes])
        outcome.bits.append(sum(sums[whole] for whole in in_loss))
        outcome.tokens.append(sum(sizes[whole] for whole in in_loss))
    return outcome
