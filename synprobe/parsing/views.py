"""Parses by several probes, side by side: as text for a terminal, and as drawings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import jinja2

from synprobe.parsing.parses import Parse
from synprobe.report.columns import format_columns, visible
from synprobe.syntax.trees import ConstituentTree, Sentence

if TYPE_CHECKING:
    from synprobe.parsing.kept_probe import KeptProbe


def shared_description(probes: Sequence["KeptProbe"]) -> str:
    """What all of them have in common."""
    parts = zip(*(probe.description for probe in probes), strict=True)
    return ", ".join(values[0] for values in parts if values[0] and len({*values}) == 1)


def captions(probes: Sequence["KeptProbe"]) -> list[str]:
    """For each, what tells it from the others."""
    parts = zip(*(probe.description for probe in probes), strict=True)
    differing = [values for values in parts if len({*values}) > 1]
    found = [", ".join(filter(None, (v[n] for v in differing))) for n in range(len(probes))]
    times = Counter(found)
    return [text if times[text] == 1 else p.name for text, p in zip(found, probes, strict=True)]


def side_by_side(parses: Sequence[Parse], width: int) -> str:
    """One sentence: a column for each parse that annotates words, and a line for each other."""
    sentence = parses[0].sentence
    named = [*zip(captions([parse.probe for parse in parses]), parses, strict=True)]
    numbers = ["", *map(str, range(1, len(sentence.words) + 1))]
    words = [numbers, ["", *map(visible, sentence.words)]]
    columns = [[name, *map(visible, cells)] for name, p in named if (cells := p.annotations)]
    lines = [[name, visible(_one_line(parse))] for name, parse in named if not parse.annotations]
    tables = [*_tables(words, columns, width), *([format_columns(lines, left=2)] if lines else [])]
    return f"# {visible(_spelt(sentence))}\n" + "".join(f"{table}\n\n" for table in tables)


def _tables(fixed: list[list[str]], columns: list[list[str]], width: int) -> Iterator[str]:
    """As few as are no wider than the terminal."""

    def table(some: list[list[str]]) -> str:
        return format_columns([*zip(*fixed, *some, strict=True)], left=len(fixed + some))

    def fits(some: list[list[str]]) -> bool:
        return max(map(len, table(some).split("\n"))) <= width

    while columns:
        count = 1
        while count < len(columns) and fits(columns[: count + 1]):
            count += 1
        yield table(columns[:count])
        columns = columns[count:]


def _one_line(parse: Parse) -> str:
    """Brackets without the tags that stand in for unknown ones."""
    if parse.failed or not isinstance(parse.tree, ConstituentTree):
        return "the parse failed" if parse.failed else " ".join(parse.text.split())
    pieces = parse.leaves
    for label, start, stop in reversed(parse.tree.brackets):
        pieces[start] = f"[{label} {pieces[start]}"
        pieces[stop - 1] += "]"
    return " ".join(pieces)


def _spelt(sentence: Sentence) -> str:
    spaces = sentence.space_after or [True] * len(sentence.words)
    return "".join(w + " " * space for w, space in zip(sentence.words, spaces, strict=True)).strip()


def drawings_html(parses: Sequence[Parse], *, left_out: int = 0, is_page: bool = False) -> str:
    """Neighbours that are of one sentence stand under it, each marked where it departs from the
    one before. Without `is_page`, it is a fragment for a notebook."""
    probes = [*dict.fromkeys(parse.probe for parse in parses)]
    names = dict(zip(probes, captions(probes), strict=True))
    sections = []
    for _, group in groupby(parses, lambda parse: id(parse.sentence)):
        together = [*group]
        figures = [
            (names[parse.probe] + " (the parse failed)" * parse.failed, parse.svg(above))
            for parse, above in zip(together, [None, *together], strict=False)
        ]
        sections.append((visible(_spelt(together[0].sentence)), figures))
    loader = jinja2.PackageLoader("synprobe.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return templates.get_template("parses.html").render(
        heading=shared_description(probes),
        sections=sections,
        is_page=is_page,
        is_comparison=len(probes) > 1,
        left_out=left_out,
    )
