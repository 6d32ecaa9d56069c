"""What a probe spec asks for, and whether that makes sense, whatever a cache holds."""

from collections.abc import Sequence
from typing import Any

from synprobe.errors import SynprobeError
from synprobe.specs.probing import TREE_PROBES, ProbeSpec
from synprobe.store.results import Run
from synprobe.syntax.encodings import DEFAULT_ENCODINGS, Encoding, get_encoding, require_kind
from synprobe.syntax.transitions import STRATEGIES, Strategy, get_strategy
from synprobe.syntax.trees import TREE_KINDS, TreeKind

_KIND_OF_PROBE: dict[str, TreeKind] = {
    "nap": "constituents",
    **dict.fromkeys(TREE_PROBES, "dependencies"),
}


def encodings_of(spec: ProbeSpec, kinds: Sequence[TreeKind]) -> dict[str, Encoding[Any]]:
    chosen = spec.encodings or [DEFAULT_ENCODINGS[kind] for kind in kinds]
    return {encoding.name: encoding for encoding in map(get_encoding, chosen)}


def strategies_of(spec: ProbeSpec) -> dict[str, Strategy]:
    return {found.name: found for found in map(get_strategy, spec.strategies or STRATEGIES)}


def kind_of(run: Run, spec: ProbeSpec) -> TreeKind:
    return _KIND_OF_PROBE.get(run.probe) or encodings_of(spec, TREE_KINDS)[str(run.encoding)].kind


def needed_kinds(spec: ProbeSpec) -> set[TreeKind]:
    of_probes = {_KIND_OF_PROBE[probe] for probe in spec.chosen_probes if probe != "linear"}
    return of_probes | {encoding.kind for encoding in encodings_of(spec, ()).values()}


def check_request(spec: ProbeSpec, kinds: Sequence[TreeKind], treebank: str) -> None:
    for encoding in encodings_of(spec, kinds).values():
        require_kind(encoding, kinds, treebank)
    strategies_of(spec)
    for probe in spec.chosen_probes:
        if (kind := _KIND_OF_PROBE.get(probe, kinds[0])) not in kinds:
            option = "--strategy" if probe == "nap" else f"--probe {probe}"
            raise SynprobeError(f"{option} needs {kind}, but {treebank} holds only {kinds[0]}")
    _check_options(spec)


def _check_options(spec: ProbeSpec) -> None:
    """No option is ever ignored."""
    probes, setups = {*spec.chosen_probes}, {*(spec.setups or ())}
    nap, of_trees = "nap" in probes, bool(probes & {*TREE_PROBES})
    searches = (tuple(spec.beams), tuple(spec.scores), spec.shift_pool)
    has_epochs = spec.recipe == "paper" or "ftd" in setups or probes != {"linear"}
    refusals = {
        "--convention collins needs word tags, and NAP's leaves are tokens": (
            nap and spec.convention == "collins"
        ),
        "--pool is for linear probes; NAP reads every token": spec.pool and probes == {"nap"},
        "--beam, --score and --shift-pool are for NAP; add --strategy": (
            not nap and searches != (ProbeSpec.beams, ProbeSpec.scores, None)
        ),
        "--setup ftd is for --encoding, not --strategy: NAP asks how a model already parses, "
        "and fine-tuning would teach it the strategy under test": nap and "ftd" in setups,
        "--setup ftd is for the linear probe alone": "ftd" in setups and "linear" not in probes,
        "--setup noise is a baseline for NAP; add --strategy": "noise" in setups and not nap,
        "--epochs does not apply: the standard linear probe runs to convergence": (
            spec.epochs and not has_epochs
        ),
        "--control and --mdl are for the linear probe, with --setup frz or rnd": (
            (spec.control or spec.mdl) and ("linear" not in probes or setups == {"ftd"})
        ),
        "--rank is for --probe structural and depprobe": spec.rank and not of_trees,
        "--probe structural and depprobe have only --recipe standard": (
            of_trees and spec.recipe != "standard"
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise SynprobeError(message)
