"""What a probe makes of a sentence. It prints as a treebank's text, and draws itself."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from synprobe.report.token_text import readable
from synprobe.report.tree_drawings import Arc, Drawing, Text, draw_arcs, draw_brackets
from synprobe.report.tree_svg import as_svg
from synprobe.syntax.conll_columns import DEPS, UPOS
from synprobe.syntax.conllu_files import word_rows
from synprobe.syntax.escapes import unescape
from synprobe.syntax.trees import ConstituentTree, DependencyTree, Sentence

if TYPE_CHECKING:
    from synprobe.parsing.kept_probe import KeptProbe

_MOST_DRAWN_IN_A_NOTEBOOK = 50
_TAG_CHARACTER = 7


@dataclass(frozen=True)
class Parse:
    """`tree` is a `DependencyTree`, a `ConstituentTree`, or what else the family predicts, such
    as a tag for each word."""

    sentence: Sentence = field(repr=False)
    tree: Any
    text: str = field(repr=False)  # CoNLL-U or brackets
    probe: "KeptProbe" = field(repr=False, compare=False)

    @property
    def words(self) -> tuple[str, ...]:
        return self.sentence.words

    @property
    def leaves(self) -> list[str]:
        """Its words; or for a tree over tokens, those as people can read them."""
        if self.probe.family.unit == "word" or not isinstance(self.tree, ConstituentTree):
            return [*self.words]
        return readable([[*map(unescape, self.tree.leaves)]])[0]

    @property
    def failed(self) -> bool:
        """Whether the probe found no tree."""
        tree = self.tree
        return isinstance(tree, ConstituentTree) and not tree.brackets and len(tree.leaves) > 1

    @property
    def annotations(self) -> list[str] | None:
        """What its CoNLL-U says of each word, if it is written as that."""
        if self.probe.measure.suffix != ".conllu":
            return None
        rows = word_rows(line.split("\t") for line in self.text.split("\n"))
        return [" ".join(cell for cell in row[UPOS:DEPS] if cell != "_") for row in rows]

    def as_record(self) -> dict[str, Any]:
        """As `parse --json` prints it."""
        probe, tree = self.probe, msgspec.to_builtins(self.tree, enc_hook=repr)
        return {
            "result": probe.name,
            "model": probe.model,
            "probe": probe.family.name,
            "setup": probe.setup,
            "layer": probe.layer,
            "unit": probe.family.unit,
            "directed": probe.family.directed,
            "words": self.words,
            **(tree if isinstance(tree, dict) else {"tags": tree}),
            "output": self.text,
        }

    def svg(self, beside: "Parse | None" = None) -> str:
        """A drawing, in which what the parse `beside` it lacks is marked."""
        is_alike = beside and type(beside.tree) is type(self.tree) and beside.leaves == self.leaves
        return as_svg(self._drawing(beside if beside and is_alike else self), " ".join(self.words))

    def _drawing(self, other: "Parse") -> Drawing:
        if isinstance(self.tree, ConstituentTree):
            return draw_brackets(self.leaves, self.tree, other.tree)
        if isinstance(self.tree, DependencyTree):
            directed = self.probe.family.directed
            alike = other if other.probe.family.directed or not directed else self
            return draw_arcs(self.words, _arcs(self.tree, directed), _arcs(alike.tree, directed))
        tags = self.annotations or [""] * len(self.words)
        drawing = Drawing(self.words, 1, [_TAG_CHARACTER * len(tag) for tag in tags])
        for x, tag, theirs in zip(drawing.centres, tags, other.annotations or tags, strict=True):
            drawing.texts.append(
                Text(x, drawing.y(0) - 4, tag, "label" + " wrong" * (tag != theirs))
            )
        return drawing

    def __str__(self) -> str:
        return self.text

    def _repr_svg_(self) -> str:
        return self.svg()


class Parses(list[Parse]):
    """A list that prints as one file's text, and draws itself in a notebook."""

    def __str__(self) -> str:
        return "".join(parse.text for parse in self)

    def _repr_html_(self) -> str:
        from synprobe.parsing.views import drawings_html

        shown = self[:_MOST_DRAWN_IN_A_NOTEBOOK]
        return drawings_html(shown, left_out=len(self) - len(shown))


def _arcs(tree: DependencyTree, directed: bool) -> list[Arc]:
    arcs = [*zip(range(1, len(tree.heads) + 1), tree.heads, tree.relations, strict=True)]
    return arcs if directed else [(min(w, head), max(w, head), "") for w, head, _ in arcs if head]
