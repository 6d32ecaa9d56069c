"""The tables of scores."""

from collections.abc import Iterable, Iterator, Sequence

from synprobe.report.gaps import gap_cells, headline_cells
from synprobe.report.series import Series, apart_from, in_plain_words, reduction
from synprobe.report.table import NOTE, Row, Table, score_cells
from synprobe.store.result_descriptions import grouped_by
from synprobe.store.result_seeds import Seeds

# Shown beside the headline at every layer
SIDE_SCORES = {"DSpr": "DSpr", "bits_per_token": "bits a token"}
_DIAGNOSTICS = {
    "ceiling": "ceiling",
    "chain_uuas": "left-to-right chain",
    "unseen_label_rate": "unseen labels %",
    "failure_rate": "failed parses %",
    "lost_bracket_rate": "brackets lost to tokens %",
    "repaired_tree_rate": "repaired trees %",
    "unknown_token_rate": "unknown tokens %",
}
_OF_TRAINING = ("epochs", "steps", "dev_loss", "training_seconds", "training_sentences")
_REDUCTIONS = (("rnd", "frz"), ("noise", "frz"), ("frz", "ftd"))
_COMMONEST_LABELS = 15


def subject(series: Series) -> Row:
    return {
        "treebank": series.treebank,
        "model": series.model,
        "probe": series.probe_and_variant,
        NOTE: series.note,
    }


def diagnostics_of(seeds: Seeds) -> dict[str, float]:
    """By name in words: each that is a number, and says more than how training went."""
    keys = dict.fromkeys([*_DIAGNOSTICS, *seeds.records[0]["diagnostics"]])
    return {
        _DIAGNOSTICS.get(key, key.replace("_rate", " %").replace("_", " ").replace("|", "/")): value
        for key in keys
        if key not in _OF_TRAINING and (value := seeds.mean("diagnostics", key)) is not None
    }


def conditional_cells(prefix: str, seeds: Seeds) -> Row:
    return {
        f"{prefix}bits gained": seeds.mean("conditional", "bits_gained"),
        f"{prefix}bits gained|95% CI": seeds.interval("conditional"),
    }


def layer_table(series: Series) -> Table:
    can_fail = any(record["diagnostics"].get("failure_rate") for record in series.records)

    def row(layer: int | None) -> Row:
        at = {arm: series.at(arm, layer) for arm in series.setups}
        cells: Row = {"layer": layer, f"{series.lead} dev": at[series.lead].mean("dev")}
        for arm, seeds in at.items():
            cells |= score_cells(arm, seeds) | {f"{arm}|seeds": None}
            cells |= {f"{arm}|{n}": seeds.mean("scores", key) for key, n in SIDE_SCORES.items()}
            if can_fail:
                cells[f"{arm}|failed %"] = seeds.mean("diagnostics", "failure_rate")
        for a, b in _REDUCTIONS:
            if a in at and b in at:
                cells[f"error reduction ({a}, {b}) %"] = reduction(at[a], at[b])
        for name, path in (("selectivity", "control"), ("compression", "mdl")):
            cells |= {f"{arm} {name}": seeds.mean(path, name) for arm, seeds in at.items()}
        for arm, seeds in at.items():
            cells |= conditional_cells(f"{arm} ", seeds)
        return cells | {NOTE: series.note}

    return Table.of(f"{series.name}: {series.measure}", map(row, series.layers))


def comparable(every: Iterable[Series]) -> list[list[Series]]:
    """One recipe and metric to a group. Scores over tokens also need the same tokens."""
    return grouped_by(
        every, lambda s: [s.measure, s.first["unit"] == "token" and s.first["test_digest"]]
    )


def score_tables(every: Iterable[Series]) -> Iterator[Table]:
    """Each series at its best layer, beside its strongest baseline."""

    def row(series: Series) -> Row:
        cells = subject(series) | {"setup": in_plain_words(series.lead), "layer": series.best_layer}
        return cells | score_cells("score", series.best) | headline_cells(series)

    for group in comparable(every):
        yield Table.of(f"Best layers: {group[0].measure}", map(row, group))


def baseline_tables(every: Iterable[Series]) -> Iterator[Table]:
    for group in comparable(series for series in every if len(series.baselines()) > 1):
        rows = (
            subject(series)
            | {"baseline": baseline.words, "dev": baseline.seeds.mean("dev")}
            | score_cells("test", baseline.seeds)
            | gap_cells(series.best, baseline.seeds)
            for series in group
            for baseline in series.baselines()
        )
        yield Table.of(f"Every baseline: {group[0].measure}", rows)


def finetuning_tables(every: Iterable[Series]) -> Iterator[Table]:
    def tuned_arms(series: Series) -> list[str]:
        return [arm for arm in series.arms if series.setup_of(arm) == "ftd"]

    for group in comparable(filter(tuned_arms, every)):
        rows = (
            subject(series)
            | {"tuned as": None if arm == "ftd" else in_plain_words(arm), "layer": layer}
            | score_cells("frozen", series.at("frz", layer))
            | score_cells("fine-tuned", series.at(arm, layer))
            | {"error reduction %": reduction(series.at("frz", layer), series.at(arm, layer))}
            for series in group
            for arm in tuned_arms(series)
            for layer in series.layers_of(arm)
        )
        yield Table.of(f"Frozen and fine-tuned: {group[0].measure}", rows)


def transfer_tables(every: Sequence[Series]) -> Iterator[Table]:
    """Each probe that was tested elsewhere, beside the same probe on its own test split."""

    def row(series: Series, siblings: Sequence[Series]) -> Row:
        at_home = (s for s in siblings if not s.first["test_treebank"])
        own = next((s.at(series.lead, series.best_layer) for s in at_home), Seeds([]))
        before, after = own.mean("test"), series.best.mean("test")
        return (
            subject(series)
            | {"setup": in_plain_words(series.lead), "layer": series.best_layer}
            | score_cells("own test split", own)
            | score_cells("transferred", series.best)
            | {"change": None if before is None or after is None else after - before}
        )

    alike = grouped_by(every, lambda series: apart_from(series, "test_cache"))
    siblings = {id(series): group for group in alike for series in group}
    for group in grouped_by((s for s in every if s.first["test_treebank"]), lambda s: s.measure):
        yield Table.of(f"Transfer: {group[0].measure}", (row(s, siblings[id(s)]) for s in group))


def evidence_tables(every: Iterable[Series]) -> Iterator[Table]:
    def controls(seeds: Seeds) -> Row:
        return {
            "accuracy": seeds.mean("control", "accuracy"),
            "control accuracy": seeds.mean("control", "control_accuracy"),
            "selectivity": seeds.mean("control", "selectivity"),
            "selectivity|95% CI": seeds.interval("control"),
            "kbits": seeds.mean("mdl", "kbits"),
            "compression": seeds.mean("mdl", "compression"),
        }

    def conditional(seeds: Seeds) -> Row:
        if not seeds.values("conditional", "given"):
            return {}
        return {
            "given layer": seeds.values("conditional", "given")[0],
            "score from it alone": seeds.mean("conditional", "test_alone"),
            "score from both": seeds.mean("test"),
        } | conditional_cells("", seeds)

    kinds = {"Control tasks and description length": controls, "Conditional probing": conditional}
    for group in grouped_by(every, lambda series: series.first["recipe"]):
        for title, cells_of in kinds.items():
            rows = [
                subject(series)
                | {"setup": in_plain_words(arm), "layer": seeds.records[0]["layer"]}
                | cells_of(seeds)
                for series in group
                for arm in series.setups
                if (seeds := series.at(arm, series.best_layer))
                if any(cell is not None for cell in cells_of(seeds).values())
            ]
            if rows:
                yield Table.of(f"{title}: {group[0].first['recipe']} recipe", rows)


def failure_table(group: Sequence[Series], title: str) -> Table:
    """For series that differ in strategy and beam: over all their layers and seeds."""

    def row(series: Series) -> Row:
        layers = series.layers_of(series.lead)
        runs = Seeds(r for layer in layers for r in series.at(series.lead, layer).records)
        return {
            "strategy": series.first["strategy"],
            "beam": series.first["beam"],
            "failed parses %": runs.mean("diagnostics", "failure_rate"),
            "failed|SD": runs.deviation("diagnostics", "failure_rate"),
            "closed by rule %": runs.mean("diagnostics", "repaired_tree_rate"),
            NOTE: series.note,
        }

    return Table.of(f"Failure rates: {title}", map(row, group))


def gold_counts(group: Sequence[Series], analysis: str) -> dict[str, float]:
    """For each value of an analysis, its gold cases in the test sentences that the group shares."""
    held = (series.best.records[0]["analyses"].get(analysis) for series in group)
    return {key: row.get("gold", 0) for key, row in next(filter(None, held), {}).items()}


def analysed(group: Sequence[Series]) -> str:
    return f"{group[0].treebank}, {group[0].probe}, {group[0].first['recipe']} recipe"


def joint_note(group: Sequence[Series]) -> str:
    return ". ".join(dict.fromkeys(series.note for series in group))


def label_table(group: Sequence[Series], names: Sequence[str], analysis: str) -> Table:
    """F1 by relation, category or tag, for series on the same test sentences."""
    counts, label = gold_counts(group, analysis), analysis.replace("_", " ")
    commonest = sorted(counts, key=lambda key: -counts[key])[:_COMMONEST_LABELS]
    note = joint_note(group)

    def row(key: str) -> Row:
        cells: Row = {label: key, "gold": counts[key], NOTE: note}
        for name, series in zip(names, group, strict=True):
            score = series.best.mean("analyses", analysis, key, "F1")
            cells[f"F1|{name.replace('|', '/')}"] = score
        return cells

    rows = (row(key) for key in commonest if counts[key])
    return Table.of(f"F1 by {label}, the {_COMMONEST_LABELS} commonest: {analysed(group)}", rows)


def diagnostic_tables(every: Iterable[Series]) -> Iterator[Table]:
    def scores(series: Series) -> Row:
        names = {key: SIDE_SCORES.get(key, key) for key in series.best.records[0]["scores"]}
        return {f"test|{name}": series.best.mean("scores", key) for key, name in names.items()}

    def diagnostics(series: Series) -> Row:
        return {f"test|{name}": value for name, value in diagnostics_of(series.best).items()}

    for group in comparable(every):
        for title, cells in (("Related scores", scores), ("Diagnostics", diagnostics)):
            if any(len(cells(series)) > (cells is scores) for series in group):
                rows = (subject(s) | {"layer": s.best_layer} | cells(s) for s in group)
                yield Table.of(f"{title}: {group[0].measure}", rows)
