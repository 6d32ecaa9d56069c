"""Where the words, labels and lines of a tree go. The page's template turns that into SVG."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from synprobe.syntax.metrics import universal
from synprobe.syntax.transitions import node_shapes
from synprobe.syntax.trees import ConstituentTree

Arc = tuple[int, int, str]  # dependent, head, relation; without a relation it has no direction

_EM = 15
_LABEL_CHARACTER = 6.5
_LEVEL = 24
_MARGIN = 8


class Text(NamedTuple):
    x: float
    y: float
    text: str
    role: str  # word, label, or label wrong


class Line(NamedTuple):
    points: Sequence[tuple[float, float]]
    role: str  # line or tip, either perhaps wrong


@dataclass
class Drawing:
    """A row of words with room for `levels` above it. Right-to-left text is mirrored."""

    words: Sequence[str]
    levels: int
    least_widths: Sequence[float]
    texts: list[Text] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)

    def __post_init__(self) -> None:
        directions = Counter(map(unicodedata.bidirectional, "".join(self.words)))
        self.right_to_left = directions["R"] + directions["AL"] > directions["L"]
        widths = [
            max(_width(word), least) + _MARGIN
            for word, least in zip(self.words, self.least_widths, strict=True)
        ]
        self.width = sum(widths) + 2 * _MARGIN
        self.height = self.y(0) + 2 * _EM
        starts = [_MARGIN + sum(widths[:index]) for index in range(len(widths))]
        self.centres = [start + width / 2 for start, width in zip(starts, widths, strict=True)]
        if self.right_to_left:
            self.centres = [self.width - centre for centre in self.centres]
        for centre, word in zip(self.centres, self.words, strict=True):
            self.texts.append(Text(centre, self.y(0) + _EM + 2, word, "word"))

    def y(self, level: int) -> float:
        return 2 * _MARGIN + (self.levels - level) * _LEVEL


def _width(word: str) -> float:
    """An estimate: the reader's browser chooses the font."""
    return _EM * sum(
        1 if unicodedata.east_asian_width(c) in "WF" else 0 if unicodedata.combining(c) else 0.6
        for c in word
    )


def draw_arcs(words: Sequence[str], arcs: Sequence[Arc], others: Sequence[Arc]) -> Drawing:
    """An arc that `others` lacks is marked; one with another relation, in its label alone."""
    levels: dict[Arc, int] = {}
    for arc in sorted((a for a in arcs if a[1]), key=lambda arc: abs(arc[0] - arc[1])):
        overlapped = [
            level
            for other, level in levels.items()
            if min(arc[:2]) < max(other[:2]) and min(other[:2]) < max(arc[:2])
        ]
        levels[arc] = max(overlapped, default=0) + 1
    top = max(levels.values(), default=0) + 1
    label_widths = {word: _LABEL_CHARACTER * len(relation) + 8 for word, _, relation in arcs}
    drawing = Drawing(words, top, [label_widths.get(n + 1, 0) for n in range(len(words))])
    relation_of = {(word, head): universal(relation) for word, head, relation in others}
    ground = drawing.y(0)
    for word, head, relation in arcs:
        found = relation_of.get((word, head))
        mark = " wrong" * (found is None)
        end, y = drawing.centres[word - 1], drawing.y(levels.get((word, head, relation), top))
        start = drawing.centres[head - 1] if head else end
        start += 4 * ((end > start) - (end < start))
        rise = [(start, ground), (start, y)] if head else []
        drawing.lines.append(Line([*rise, (end, y), (end, ground)], f"line{mark}"))
        if relation:
            tip = [(end - 3, ground - 6), (end, ground + 1), (end + 3, ground - 6)]
            drawing.lines.append(Line(tip, f"tip{mark}"))
            role = "label" + " wrong" * (found != universal(relation))
            drawing.texts.append(Text((start + end) / 2, y - 3, relation, role))
    return drawing


def draw_brackets(words: Sequence[str], tree: ConstituentTree, other: ConstituentTree) -> Drawing:
    """A bracket that `other` lacks is marked."""
    heights = [height for _, height, _ in node_shapes(tree)]
    narrow = {
        b.start: _LABEL_CHARACTER * len(b.label) for b in tree.brackets if b.stop - b.start < 2
    }
    drawing = Drawing(words, max(heights, default=0), [narrow.get(n, 0) for n in range(len(words))])
    unmatched = Counter(other.brackets)
    # By first word: the point that the largest part drawn so far hangs from, and its end.
    tops = {n: (centre, drawing.y(0) + 2, n + 1) for n, centre in enumerate(drawing.centres)}
    for bracket, height in reversed(list(zip(tree.brackets, heights, strict=True))):
        children = [tops[bracket.start]]
        while children[-1][2] < bracket.stop:
            children.append(tops[children[-1][2]])
        mark = " wrong" * (unmatched[bracket] < 1)
        unmatched[bracket] -= 1
        x, y = (children[0][0] + children[-1][0]) / 2, drawing.y(height)
        drawing.texts.append(Text(x, y, bracket.label, f"label{mark}"))
        for child_x, child_y, _ in children:
            points = [(x, y + 3), (x, y + 7), (child_x, y + 7), (child_x, child_y)]
            drawing.lines.append(Line(points, f"line{mark}"))
        tops[bracket.start] = (x, y - 11, bracket.stop)
    return drawing
