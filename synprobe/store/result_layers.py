"""Which layer speaks for a probe whose layers were not all decoded."""

from collections.abc import Sequence

from synprobe.store.result_descriptions import grouped_by
from synprobe.store.result_seeds import Seeds
from synprobe.store.results import Record


def at_best_layer(records: Sequence[Record]) -> list[Record]:
    """Of records that differ in setup, layer and seed: those at the layer where `frz` has its
    lowest loss on dev. A setup that lacks this layer is taken at its own best."""
    setups = {group[0]["setup"]: group for group in grouped_by(records, lambda r: r["setup"])}
    best = {setup: _best_layer(group) for setup, group in setups.items()}
    found = []
    for setup, group in setups.items():
        beside = [r for r in group if "frz" in best and r["layer"] == best["frz"]]
        found += beside or [record for record in group if record["layer"] == best[setup]]
    return found


def _best_layer(records: Sequence[Record]) -> int | None:
    """A tie goes to the lower one."""

    def loss(group: list[Record]) -> tuple[float, int]:
        return Seeds(group).mean("diagnostics", "dev_loss") or 0, group[0]["layer"] or 0

    layer: int | None = min(grouped_by(records, lambda r: r["layer"]), key=loss)[0]["layer"]
    return layer
