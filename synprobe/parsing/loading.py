"""From what a user calls a result to its kept probe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synprobe.errors import SynprobeError
from synprobe.specs.extraction import ModelObject
from synprobe.specs.values import parse_size
from synprobe.store.result_descriptions import conditions, grouped_by
from synprobe.store.result_seeds import Seeds
from synprobe.store.result_selection import (
    EXPORT_SUFFIX,
    Given,
    Selection,
    ambiguity,
    is_file,
    preferred,
    require_results,
    select_results,
)
from synprobe.store.results import Record
from synprobe.store.workspace import Workspace

if TYPE_CHECKING:
    from synprobe.parsing.kept_probe import KeptProbe

_BATCH_BYTES = 400_000_000
_BATCH_SHARE = 0.2
_PATHS_OR_RANGES = ("model", "treebank", "test_treebank", "layer")


def load_probe(result: Given | None = None, **options: Any) -> "KeptProbe":
    """The trained probe of one result, which decodes as the result did.

    `result` is a record, a name, a path, an export, a saved probe, or a description such as
    `"relative,layer=7"`. The options are those of `load_probes`.
    """
    probe, *others = load_probes(*([] if result is None else [result]), **options)
    if others:
        raise SynprobeError(f"that means {len(others) + 1} probes; choose one, or use load_probes")
    return probe


def load_probes(
    *results: Given,
    model: str | Path | ModelObject | None = None,
    own: Any = None,
    workspace: str | Path | None = None,
    device: str = "auto",
    memory: str | None = None,
    trust_remote_code: bool = False,
    **selection: Any,
) -> list["KeptProbe"]:
    """The probes of these results, or of those selected, as by `encoding="4-bit", layer="all"`.

    Unless a layer is asked for, it is the best on dev. `model` selects too, and is the folder or
    object of a local model. `own` is your own encoding or strategy, if a probe has one.
    """
    selection = {key: value for key, value in selection.items() if value is not None}
    model = str(model) if isinstance(model, Path) else model
    found: dict[Path, Record | None] = {}
    for given in results or [None]:
        if isinstance(given, str | Path) and _is_probe_file(given):
            if selection:
                raise SynprobeError(f"{given} is one probe, and takes no {min(selection)}")
            found[Path(given)] = None
        else:
            records = _records(given, selection, model, workspace)
            found |= {Path(record["result"]): record for record in records}
    files = [_kept_file(record) if record else path for path, record in found.items()]

    # Imported here, so that a slip in naming a result is answered at once.
    from synprobe.hardware import Hardware
    from synprobe.parsing.kept_probe import KeptProbe
    from synprobe.parsing.models import ModelPlace
    from synprobe.parsing.soundness import require_sound
    from synprobe.probe.keeping import Kept
    from synprobe.probe.training.resources import Resources

    budget = int(_BATCH_SHARE * parse_size(memory)) if memory else _BATCH_BYTES
    resources = Resources(hardware=Hardware.choose(device, "float32"), memory=budget)
    probes = []
    for file, record in zip(files, found.values(), strict=True):
        decoding = record and record["settings"] | record
        kept = Kept.load(file, resources, own=own, decoding=decoding)
        require_sound(kept, file, record)
        hardware = Hardware.choose(device, kept.origin.features.precision or "float32")
        trained = replace(kept.probe, resources=replace(resources, hardware=hardware))
        place = ModelPlace(
            info=kept.origin.model,
            given=model,
            workspaces=(Workspace(workspace), Workspace(file.absolute().parent.parent)),
            trust_remote_code=trust_remote_code,
        )
        place.require_its_model()
        probes.append(KeptProbe(replace(kept, probe=trained), file, record, place, memory))
    return probes


def _is_probe_file(given: str | Path) -> bool:
    suffix = Path(given).suffix.lower()
    if suffix == ".safetensors" and not is_file(given):
        raise SynprobeError(f"there is no file {given}")
    if not is_file(given) or suffix in (".json", EXPORT_SUFFIX):
        return False
    with Path(given).open("rb") as file:
        if file.read(9)[8:] != b"{":  # a length, and then a header in JSON
            raise SynprobeError(f"{given} is no result, export or saved probe")
    return True


def _records(
    given: Given | None, selection: Selection, model: object, workspace: str | Path | None
) -> Iterator[Record]:
    """One for each layer and each value that is asked for. Of several seeds it is the first."""
    for asked in _each_value(selection):
        wanted = {"layer": "best", "model": model if isinstance(model, str) else None} | asked
        found = select_results(given, wanted, workspace=workspace, with_layerless=True)
        if not found:
            # Where only the model is wrong, the probe can say just why.
            rest = asked if given else asked | {"model": wanted["model"]}
            found = require_results(given, rest, workspace=workspace, with_layerless=True)[:1]
        found = preferred(found)
        if len(grouped_by(found, lambda record: [conditions(record), record["setup"]])) > 1:
            raise ambiguity(found, str(given or ""))
        yield from (Seeds(seeds).records[0] for seeds in grouped_by(found, lambda r: r["layer"]))


def _each_value(selection: Selection) -> Iterator[dict[str, Any]]:
    """`setup="frz,rnd"` asks for both, and not for whichever is preferred."""

    def values(key: str) -> Sequence[Any]:
        value = selection[key]
        if key in _PATHS_OR_RANGES or not isinstance(value, str | list | tuple):
            return [value]
        return value.split(",") if isinstance(value, str) else value

    return (dict(zip(selection, one, strict=True)) for one in product(*map(values, selection)))


def _kept_file(record: Record) -> Path:
    name = record["name"]
    if record["version"] == 1:
        raise SynprobeError(
            f"{name} comes from synprobe's first release, which kept no probe that can parse; "
            "run its `synprobe probe` again, on the same cache"
        )
    if record["kept"] is None and record["setup"] == "ftd":
        raise SynprobeError(
            f"the fine-tuned model of {name} was not kept, since it is large; "
            "run its `synprobe probe` again with --keep-tuned"
        )
    if record["kept"] is None or not Path(record["kept"]).is_file():
        raise SynprobeError(f"the probe of {name} is missing; run its `synprobe probe` again")
    return Path(record["kept"])
