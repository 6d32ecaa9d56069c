"""What a probe spec asks of each family, and whether that makes sense, whatever a cache holds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from synprobe.errors import SynprobeError
from synprobe.probe.families import FAMILIES, families_of
from synprobe.probe.family import Family
from synprobe.probe.measures import Measure
from synprobe.probe.settings import Request, Settings
from synprobe.specs.probing import ProbeSpec, Search, flag_of
from synprobe.specs.values import CACHED_SETUPS
from synprobe.syntax.trees import TREE_KINDS, Sentence, TreeKind


class Asked(NamedTuple):
    family: Family[Any]
    setup: str
    settings: Settings
    measure: Measure
    evidence: tuple[str, ...]
    search: Search  # the layers at which to decode


def probes_asked(
    spec: ProbeSpec,
    kinds: Sequence[TreeKind],
    treebank: str,
    sentences: Callable[[], Sequence[Sentence]] = list,
) -> list[Asked]:
    """Each probe under each of its setups. No option is ever ignored."""
    families, read, found = families_of(spec), set[str](), []
    for setup in spec.setups or ():
        if not any(setup in family.setups for family in families):
            raise _misplaced(f"--setup {setup}", lambda family: setup in family.setups)  # noqa: B023
    for order, family in enumerate(families):
        for setup in _setups(spec, family):
            request = Request(
                spec=spec,
                kinds=kinds,
                treebank=treebank,
                setup=setup,
                sentences=sentences,
                read=read,
            )
            evidence = [e for e in family.evidence if setup in CACHED_SETUPS and request.option(e)]
            search: Search = "all"
            if "search" in family.options:
                search = request.option("search") or ("all" if spec.recipe == "paper" else "best")
            for number, settings in enumerate(family.settings(request)):
                measure = family.measure(settings, spec.convention)
                if (kind := family.trees_read(settings)) not in kinds:
                    raise SynprobeError(
                        f"--probe {family.name} needs {kind}, but {treebank} holds only {kinds[0]}"
                    )
                found.append(
                    ((order, number), Asked(family, setup, settings, measure, (*evidence,), search))
                )
    _require_all_read(spec, families, read)
    return [asked for _, asked in sorted(found, key=lambda pair: pair[0])]


def is_made_for(spec: ProbeSpec, kinds: Sequence[TreeKind]) -> bool:
    """Whether a treebank of these kinds has the very trees that the spec would choose to read."""

    def read(held: Sequence[TreeKind]) -> set[TreeKind]:
        return {asked.family.trees_read(asked.settings) for asked in probes_asked(spec, held, "")}

    try:
        return read(kinds) <= read(TREE_KINDS)
    except SynprobeError:
        return False


def _setups(spec: ProbeSpec, family: Family[Any]) -> list[str]:
    setups = [s for s in family.setups if (s in spec.setups if spec.setups else s != "ftd")]
    if not setups:
        raise SynprobeError(f"--probe {family.name} has only --setup {', '.join(family.setups)}")
    if spec.recipe not in family.recipes:
        raise SynprobeError(f"--probe {family.name} has only --recipe {', '.join(family.recipes)}")
    return setups


def _require_all_read(spec: ProbeSpec, families: Sequence[Family[Any]], read: set[str]) -> None:
    def as_given(value: Any) -> Any:
        return tuple(value) if isinstance(value, list) else value

    for option in sorted(
        {option for family in FAMILIES.values() for option in family.options} - read
    ):
        if as_given(getattr(spec, option)) == getattr(ProbeSpec, option):
            continue
        if any(option in family.options for family in families):
            raise SynprobeError(f"{flag_of(option)} does not apply under this --setup and --recipe")
        raise _misplaced(flag_of(option), lambda family: option in family.options)  # noqa: B023
    if spec.pool and all(family.unit == "token" for family in families):
        raise _misplaced("--pool", lambda family: family.unit == "word")
    if spec.given is not None and not all(family.gives_bits for family in families):
        raise _misplaced("--given", lambda family: family.gives_bits)
    if spec.given is not None and "ftd" in (spec.setups or ()):
        raise SynprobeError("--given is for frozen vectors, and not for --setup ftd")


def _misplaced(option: str, fits: Callable[[Family[Any]], bool]) -> SynprobeError:
    fitting = [family for family in FAMILIES.values() if fits(family)]
    selector = fitting[0].selected_by if len(fitting) == 1 else None
    advice = f"; add {flag_of(selector)}" if selector else ""
    return SynprobeError(f"{option} is for --probe {', '.join(f.name for f in fitting)}{advice}")
