"""The report's answer to "which strategy?"."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from synprobe.report.drawing import (
    COLOURS,
    Bar,
    Picture,
    bars_height,
    draw_bars,
    draw_curve,
    numbered_style,
    picture,
)
from synprobe.report.section import Finding, Section
from synprobe.report.series import BASELINES, in_plain_words
from synprobe.report.strategy_tables import BITS, Contest, contests_of
from synprobe.report.table import Table
from synprobe.store.results import Record

_NOTE = (
    "Bits a token are the code length of the gold trees with their tokens: fewer are better, and "
    "they compare across strategies. The verdict goes by the bits saved against the baseline. "
    "Each strategy is at its best layer on dev, and intervals are paired. "
    "A verdict says what this probe reads most easily, not what the model computes. "
    "Read F1 beside its own baseline. Nothing here compares across tokenizers. A non-incremental "
    "model has seen the whole sentence. Converted trees are flat ones, made from dependencies."
)


def strategy_section(records: Sequence[Record], searches: Sequence[Table | Picture]) -> Section:
    """Of labelled records. What is shown of the `searches` follows the verdicts."""
    contests = contests_of(records)
    findings = [
        Finding(c.name, c.verdict.sentence, [*c.records[0]["caveats"], *c.caveats])
        for c in contests
        if c.has_rivals
    ]
    items = [item for contest in contests for item in _items(contest)]
    return Section("Parsing strategies", _NOTE, [*items, *searches], "Which strategy?", findings)


def _items(contest: Contest) -> Iterator[Table | Picture]:
    if contest.has_rivals:
        yield contest.verdict_table()
    if contest.has_rivals and contest.baseline:
        yield _savings_figure(contest, contest.baseline)
    if len(contest.layers) > 1:
        yield picture(f"Code length by layer: {contest.name}", [partial(_draw, contest)], [])
    if len(contest.layers) > 1 or not contest.has_rivals:
        yield contest.layer_table()


def _savings_figure(contest: Contest, baseline: str) -> Picture:
    savings = (standing.saved for standing in contest.standings.values())
    bars: dict[int, Bar] = {row: (s.value, s.ci) for row, s in enumerate(savings) if s}

    def draw(axes: Axes) -> None:
        name = f"frozen, against {in_plain_words(baseline)}"
        draw_bars(axes, [*contest.standings], {name: bars}, COLOURS, digits=2)
        axes.set_xlabel("bits saved a token")

    return picture(f"Bits saved: {contest.name}", [draw], [], size=(3.4, bars_height(len(bars), 1)))


def _draw(contest: Contest, axes: Axes) -> None:
    for index, strategy in enumerate(contest.strategies):
        for setup in ("frz", *BASELINES):
            style = numbered_style(index, setup, f"{strategy}, {in_plain_words(setup)}")
            draw_curve(axes, contest.by_layer(strategy, setup), BITS, **style)
    axes.set(xlabel="layer", ylabel="test bits a token")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
