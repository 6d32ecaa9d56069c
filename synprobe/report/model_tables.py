"""Models side by side on the same test sentences, with a paired test for each pair."""

from collections.abc import Sequence
from functools import cached_property

from synprobe.report.gaps import counts_of, headline_cells, p_cell
from synprobe.report.section import Finding
from synprobe.report.series import Series, is_mixed, model_names
from synprobe.report.table import NOTE, Row, Table, format_cell, format_score
from synprobe.report.tables import analysed, joint_note
from synprobe.syntax.significance import PairTest, pairwise_tests

_LEVEL = 0.05
_MARK = "†"
_MIXED = f"causal models ({_MARK}) meet bidirectional ones, which also see the words that follow"


class Ranking:
    """The order is by dev, so that test scores choose nothing."""

    def __init__(self, group: Sequence[Series]) -> None:
        self._group = sorted(group, key=lambda series: -(series.best.mean("dev") or 0))
        self._is_mixed = is_mixed(group)
        self._names = model_names(self._group, _MARK)
        self._subject = f"{analysed(group)}, {group[0].first['metric']}"
        self._note = "; ".join(filter(None, [joint_note(group), _MIXED * self._is_mixed]))

    @cached_property
    def _tests(self) -> dict[tuple[int, int], PairTest]:
        return pairwise_tests([counts_of(series.best) for series in self._group])

    def _below(self, place: int) -> list[int]:
        """The models that this one is significantly above."""
        return sorted(
            second if first == place else first
            for (first, second), test in self._tests.items()
            if test.p is not None and test.p < _LEVEL
            if place == (first if test.difference > 0 else second)
        )

    def table(self) -> Table:
        def row(place: int, series: Series) -> Row:
            return {
                "#": place + 1,
                "model": self._names[place],
                "layer": series.best_layer,
                "test": series.best.mean("test"),
                "test|95% CI": series.best.interval(),
                "gap": headline_cells(series).get("gap"),
                "above": ", ".join(str(other + 1) for other in self._below(place)) or None,
                NOTE: f"{self._note}; {legend}",
            }

        legend = "the gap is to the model's strongest baseline"
        if any(test.p is not None for test in self._tests.values()):
            legend += (
                f"; above: the models that it beats at p under {_LEVEL} in a paired bootstrap, "
                f"with Holm's correction for {len(self._tests)} pair(s)"
            )
        return Table.of(f"Models: {self._subject}", (row(*x) for x in enumerate(self._group)))

    def pair_table(self) -> Table:
        rows: list[Row] = [
            {
                "first": self._names[first],
                "second": self._names[second],
                "difference": test.difference,
                "difference|95% CI": test.ci,
                "corrected p": p_cell(test.p, test.is_bound),
                NOTE: self._note,
            }
            for (first, second), test in self._tests.items()
        ]
        return Table.of(f"Pairs of models: {self._subject}", rows)

    def finding(self) -> Finding:
        test, (best, second, *_) = self._tests[0, 1], self._names
        text = f"{best} is best on dev, and scores {format_score(self._group[0].best)} on test: "
        text += f"{test.difference:+.1f}"
        if test.p is None:
            text += f" against {second}, with too few sentences to test that."
        else:
            text += f" {format_cell(test.ci)} against {second}. It is significantly above "
            text += f"{len(self._below(0))} of the {len(self._group) - 1} other(s)."
        caveats = dict.fromkeys(c for series in self._group for c in series.first["caveats"])
        return Finding(self._subject, text, [*caveats, *[_MIXED] * self._is_mixed])
