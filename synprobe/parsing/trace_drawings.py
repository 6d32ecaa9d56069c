"""A garden path as drawings: how the beam divides at each word, and the two parses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import jinja2

from synprobe.parsing.word_by_word import Trace
from synprobe.probe.nap.beams import Actions, GardenPath, garden_path
from synprobe.report.columns import visible
from synprobe.report.tree_drawings import Drawing, Line, Text, draw_brackets
from synprobe.report.tree_svg import as_svg
from synprobe.syntax.token_trees import bare_tree
from synprobe.syntax.transitions import partial_parse
from synprobe.syntax.trees import Bracket

_LEVELS = 6  # from no share of the beam to all of it
_COLUMN = 56


def traces_html(traces: Sequence[Trace], *, heading: str = "", is_page: bool = False) -> str:
    """Without `is_page`, it is a fragment for a notebook."""
    sections = [
        (visible(" ".join(trace.words)), [(c, as_svg(d, c)) for c, d in _figures(trace)])
        for trace in traces
    ]
    loader = jinja2.PackageLoader("synprobe.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = templates.get_template("parses.html")
    return page.render(heading=heading, sections=sections, is_page=is_page)


def _figures(trace: Trace) -> Iterator[tuple[str, Drawing]]:
    if path := garden_path(trace.beams):
        before, at = (visible(word) for word in trace.words[path.word - 1 : path.word + 1])
        old, new = (beam.hypotheses[0].actions for beam in trace.beams[path.word - 1 :][:2])
        yield (
            f"The beam's share that takes the path left at “{at}” (red, dashed), and the share "
            "that takes the one which replaces it. On top, the beam's surprisal.",
            _shares(trace, path),
        )
        caption = f"The best parse after “{before}”. Red is then given up; … marks an open node."
        yield caption, _tree(trace, old, new)
        yield f"The best parse after “{at}”. Red is new.", _tree(trace, new, old)
    else:
        caption = "The best parse's share; it is never revised. On top, the beam's surprisal."
        yield caption, _shares(trace, None)
    if trace.final:
        yield "The final parse.", _tree(trace, trace.final, trace.final)


def _shares(trace: Trace, path: GardenPath | None) -> Drawing:
    drawing = Drawing(trace.words, _LEVELS + 1, [_COLUMN] * len(trace.words))
    bottom, top = drawing.y(0) - 14, drawing.y(_LEVELS) + 4
    for x, beam in zip(drawing.centres, trace.beams, strict=True):
        bits = "stuck" if beam.surprisal is None else f"{beam.surprisal:.1f} bits"
        drawing.texts.append(Text(x, drawing.y(_LEVELS + 1), bits, "label"))
    best = [sum(share for _, share in beam.hypotheses[:1]) for beam in trace.beams]
    sides = {"": path.other, " wrong": path.taken} if path else {"": best}
    for mark, shares in sides.items():
        points = [
            (x, bottom + s * (top - bottom)) for x, s in zip(drawing.centres, shares, strict=True)
        ]
        drawing.lines.append(Line(points, f"line{mark}"))
        for place, (x, y) in enumerate(points):
            rivals = [other[place] for other in sides.values() if other is not shares]
            if mark and rivals == [shares[place]]:  # the paths have not parted
                continue
            is_above = shares[place] >= max(rivals, default=0)
            label = f"{shares[place]:.0%}"
            drawing.texts.append(Text(x, y - 5 if is_above else y + 13, label, f"label{mark}"))
    return drawing


def _tree(trace: Trace, actions: Actions, other: Actions) -> Drawing:
    """What the `other` parse lacks is marked, as far as that has come."""
    ours, theirs = (partial_parse(steps, len(trace.tokens)) for steps in (actions, other))
    reach = min(ours.shifted, theirs.shifted)

    def so_far(bracket: Bracket) -> Bracket:
        return bracket._replace(stop=min(bracket.stop, reach))

    unmatched, shared = Counter(map(so_far, theirs.brackets)), []
    shown = [b if b in ours.closed else b._replace(label=f"{b.label}…") for b in ours.brackets]
    for named, bracket in zip(shown, map(so_far, ours.brackets), strict=True):
        shared += [named] * (bracket.start >= reach or unmatched[bracket] > 0)
        unmatched[bracket] -= 1
    tokens = trace.tokens[: ours.shifted]
    tree = replace(bare_tree(tokens), brackets=tuple(shown))
    return draw_brackets(tokens, tree, replace(tree, brackets=tuple(shared)))
