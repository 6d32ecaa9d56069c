"""A kept file may be a stranger's, so what is wrong with it ends in a message."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from synprobe.errors import SynprobeError, as_message
from synprobe.probe.family import TrainedProbe
from synprobe.probe.keeping import Kept
from synprobe.specs.treebank import MAX_SENTENCE_WORDS
from synprobe.store.files import printable
from synprobe.store.results import Record

# A line break or an escape character, as JSON spells it
_CONTROL = re.compile(r"(?<!\\)(\\\\)*\\(n|r|u001b)")
_NUMBER = re.compile(r'"\s*([+-]?\d+(?:_\d+)*)\s*"')
_MISFITS = (LookupError, TypeError, ValueError, AttributeError, AssertionError, RuntimeError)


def require_sound(kept: Kept, file: Path, record: Record | None) -> None:
    """Refuse one that is not this result's, or that no fit could have made."""
    origin, probe = kept.origin, kept.probe
    features = origin.features
    ours = kept.family.name, features.cache, features.setup, features.layer
    if record and ours != tuple(record[key] for key in ("probe", "cache", "setup", "layer")):
        raise SynprobeError(f"{file} is not the probe of {record['name']}")
    width = sum(origin.model.layers[layer].width for layer in features.layers)
    mean = probe.weights.get("scaling.mean")
    faults = {
        "a weight is not a number": any(w.isnan().any() for w in probe.weights.values()),
        "its scaling is for another width": width and mean is not None and mean.numel() != width,
        "a label holds a control character": _CONTROL.search(json.dumps(probe.labels)),
        "a label reaches past any sentence": _reaches_too_far(probe),
    }
    for fault in filter(faults.get, faults):
        raise SynprobeError(f"{file} is no usable probe ({fault})")
    if own := probe.settings.own:
        named = {getattr(probe.settings, field, None) for field in ("encoding", "strategy")} - {
            None
        }
        if named and getattr(own.value, "name", None) not in named:
            raise SynprobeError(f"{file} was trained with {named.pop()!r}, and `own` is not that")


def _reaches_too_far(probe: TrainedProbe[Any]) -> bool:
    """These encodings' decoders size their tables by the numbers in their labels."""
    encoding = getattr(probe.settings, "encoding", None)
    if probe.settings.own or encoding not in ("relative", "levels"):
        return False
    classes = json.dumps(probe.labels.get("classes"), ensure_ascii=False)
    return any(abs(float(number)) > MAX_SENTENCE_WORDS for number in _NUMBER.findall(classes))


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """Only its family knows how a probe's weights and labels belong together."""
    try:
        yield
    except _MISFITS as error:
        if as_message(error):
            raise
        said = printable(f"{type(error).__name__}: {error}")[:300]
        raise SynprobeError(
            f"the weights, labels and settings in {file} do not work together ({said})"
        ) from error
