"""The families by name, and which of them a spec asks for."""

from typing import Any

from synprobe.errors import SynprobeError, require_choice
from synprobe.probe.bilinear.family import Bilinear
from synprobe.probe.depprobe.family import DepProbe
from synprobe.probe.family import Family
from synprobe.probe.linear.family import Linear
from synprobe.probe.nap.family import Nap
from synprobe.probe.polar.family import Polar
from synprobe.probe.structural.family import Structural
from synprobe.probe.tags.family import Tags
from synprobe.specs.probing import ProbeSpec

_BUILT_IN: tuple[Family[Any], ...] = (
    Linear(),
    Tags(),
    Bilinear(),
    Polar(),
    Structural(),
    DepProbe(),
    Nap(),
)
FAMILIES = {family.name: family for family in _BUILT_IN}


def register_family(family: Family[Any]) -> None:
    """Makes a family of your own known by its name, to `ProbeSpec(probes=...)`, study files and
    `load_probe`, in this process and in the workers of its sweeps."""
    if any(family.name == other.name for other in _BUILT_IN):
        raise SynprobeError(f"the name {family.name} is taken; give your family another")
    FAMILIES[family.name] = family


def get_family(name: str) -> Family[Any]:
    require_choice("probe", name, FAMILIES)
    return FAMILIES[name]


def families_of(spec: ProbeSpec) -> list[Family[Any]]:
    named = [get_family(name) for name in spec.probes or ()]
    chosen = [
        family
        for family in FAMILIES.values()
        if family in named or (family.selected_by and getattr(spec, family.selected_by))
    ]
    return chosen or [_BUILT_IN[0]]
