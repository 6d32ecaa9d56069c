"""How a kept NAP probe reads a user's sentences, a word at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from synprobe.errors import SynprobeError
from synprobe.parsing.kept_probe import KeptProbe, Sentences
from synprobe.parsing.soundness import blaming
from synprobe.probe.nap.beams import Actions, WordBeam, word_beams
from synprobe.probe.nap.data import sentence_ids
from synprobe.probe.nap.settings import usual_pool
from synprobe.probe.nap.trained import NapProbe
from synprobe.progress import notice
from synprobe.report.columns import format_columns
from synprobe.report.table import format_cell
from synprobe.report.token_text import readable
from synprobe.specs.probing import MAX_BEAM
from synprobe.specs.values import require_positive
from synprobe.syntax.transitions import partial_parse

MOST_TOKENS = 500  # every word shows whole parses, so the work grows with the square of this
SHOWN_PARSES = 3
_COLUMNS = ("word", "beam surprisal", "entropy", "revised", "opened", "closed", "probability")


@dataclass(frozen=True, repr=False)
class Trace:
    """One sentence, word by word. It prints as a table, and draws itself in a notebook."""

    words: tuple[str, ...]
    tokens: list[str]  # as people can read them
    beams: list[WordBeam] = field(repr=False)  # one for each word
    final: Actions | None  # the best derivation that reached the end

    def records(self, parses: int = SHOWN_PARSES) -> list[dict[str, Any]]:
        """One for each word, with this many of the beam's best parses."""
        return [
            {
                "position": position,
                "word": word,
                "beam_surprisal": beam.surprisal,
                "beam_entropy": beam.entropy,
                "revised": beam.revised,
                "opened": beam.opened,
                "closed": beam.closed,
                "rare_tokens": beam.rare_tokens,
                "parses": [
                    {"parse": self._bracketed(actions), "probability": probability}
                    for actions, probability in beam.hypotheses[:parses]
                ],
            }
            for position, (word, beam) in enumerate(zip(self.words, self.beams, strict=True))
        ]

    def table(self, parses: int = SHOWN_PARSES) -> str:
        """A word with a rare token is marked with *."""
        rows, shown = [[*_COLUMNS]], ["parse"]
        for record in self.records(parses):
            cells = [record["word"] + "*" * bool(record["rare_tokens"])]
            cells += [format_cell(record[key]) for key in ("beam_surprisal", "beam_entropy")]
            cells += ["yes" * bool(record["revised"])]
            cells += [format_cell(record[key]) for key in ("opened", "closed")]
            for parse in record["parses"] or [{"parse": "the search got stuck", "probability": 0}]:
                rows.append([*cells, f"{parse['probability']:.2f}"])
                shown.append(parse["parse"])
                cells = [""] * len(cells)
        if self.final:
            rows.append(["(end)", *[""] * (len(_COLUMNS) - 1)])
            shown.append(self._bracketed(self.final))
        numbers = format_columns(rows, left=1).split("\n")
        return format_columns([*zip(numbers, shown, strict=True)], left=2)

    def _bracketed(self, actions: Actions) -> str:
        """A node that is still open has no closing bracket."""
        parse = partial_parse(actions, len(self.tokens))
        pieces = self.tokens[: parse.shifted]
        for label, start, _ in reversed(parse.brackets):
            pieces[start] = f"[{label} {pieces[start]}"
        for _, _, stop in parse.closed:
            pieces[stop - 1] += "]"
        return " ".join(pieces)

    def __str__(self) -> str:
        return self.table()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from synprobe.parsing.trace_drawings import traces_html

        return traces_html([self])


def trace_sentences(
    probe: KeptProbe, sentences: Sentences, *, beam: int | None = None
) -> Iterator[Trace]:
    """The beam of a NAP probe after each word. `beam` replaces the size that its result had."""
    nap = probe.trained
    if not isinstance(nap, NapProbe):
        raise SynprobeError(
            f"{probe.name} does not parse word by word; that takes a result of `probe --strategy`"
        )
    require_positive("beam", beam)
    if (beam or 0) > MAX_BEAM:
        raise SynprobeError(f"--beam can be at most {MAX_BEAM:,}")
    if not probe.origin.model.causal:
        notice(f"{probe.model} sees the words still to come, so this reading is non-incremental.")
    search = replace(nap.beam, size=beam, pool=usual_pool(beam)) if beam else nap.beam
    for vectors, text in probe.inputs(sentences):
        if (longest := int(text.alignment.token_counts.max())) > MOST_TOKENS:
            raise SynprobeError(
                f"a sentence has {longest:,} tokens, and one of at most {MOST_TOKENS} can be "
                "followed word by word; put a sentence on each line"
            )
        pieces = [[text.tokens.pieces[id_] for id_ in ids.tolist()] for ids in sentence_ids(text)]
        with blaming(probe.path):
            found = word_beams(nap, vectors, text, search)
        for sentence, tokens, beams in zip(text.sentences, readable(pieces), found, strict=True):
            yield Trace(sentence.words, tokens, *beams)


def word_by_word(
    probe: KeptProbe, sentences: Sentences, *, parses: int = SHOWN_PARSES, beam: int | None = None
) -> list[dict[str, Any]]:
    """A record for each word, as `synprobe trace --json` prints them."""
    return [
        {"sentence": number} | record
        for number, trace in enumerate(trace_sentences(probe, sentences, beam=beam))
        for record in trace.records(parses)
    ]
