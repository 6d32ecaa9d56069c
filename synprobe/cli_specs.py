"""From a command's options to specs. An option that a command lacks keeps its default."""

from dataclasses import fields
from typing import Any, TypeVar

from synprobe.cli_options import names, numbers
from synprobe.specs import ExtractSpec, ProbeSpec, TreebankSpec

_Spec = TypeVar("_Spec", TreebankSpec, ExtractSpec, ProbeSpec)


def treebank_spec(given: dict[str, Any]) -> TreebankSpec:
    return _spec(TreebankSpec, given | {"path": given["treebank"]})


def extract_spec(given: dict[str, Any]) -> ExtractSpec:
    return _spec(ExtractSpec, given | _lists(given) | {"treebank": treebank_spec(given)})


def probe_spec(given: dict[str, Any]) -> ProbeSpec:
    return _spec(ProbeSpec, given | _lists(given))


def _lists(given: dict[str, Any]) -> dict[str, Any]:
    return {
        "layers": given["layer"],
        "strategies": names(given.get("strategy")),
        **{f"{key}s": names(given.get(key)) for key in ("setup", "probe", "encoding", "score")},
        **{f"{key}s": numbers(f"--{key}", given.get(key)) for key in ("seed", "beam")},
    }


def _spec(kind: type[_Spec], given: dict[str, Any]) -> _Spec:
    return kind(**{f.name: given[f.name] for f in fields(kind) if given.get(f.name) is not None})
