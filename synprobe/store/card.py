"""What a cache holds, for people: a summary, and a dataset card."""

import re
from typing import Any

from synprobe.store.files import format_size
from synprobe.store.manifest import Manifest


def summarise(manifest: Manifest) -> dict[str, Any]:
    model, treebank = manifest.model, manifest.treebank
    return {
        "model": model.name,
        "revision": model.revision,
        **({"checkpoint": model.checkpoint} if model.checkpoint else {}),
        "causal": model.causal,
        "treebank": treebank.name,
        "trees": list(treebank.kinds),
        "synthetic": treebank.synthetic,
        "holds_treebank": manifest.holds_treebank,
        "sealed": manifest.seal is not None,
        "sentences": {name: split.sentences for name, split in treebank.splits.items()},
        "words": {name: split.words for name, split in treebank.splits.items()},
        "layers": manifest.layers_by_feature_set(),
        "rows": f"words ({manifest.pool})" if manifest.pool else f"{model.unit}s",
        "spacing": manifest.spacing,
        "precision": manifest.precision,
        "format": manifest.backend,
        "extraction": manifest.extraction,
        "bytes": manifest.size,
        "identity": manifest.identity,
    }


def summary_rows(manifest: Manifest) -> list[tuple[str, str]]:
    summary = summarise(manifest)
    summary["size"] = format_size(summary.pop("bytes"))
    return [(key.replace("_", " "), _plain(value)) for key, value in summary.items()]


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return "; ".join(f"{key} {_plain(item)}" for key, item in value.items())
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def dataset_card(manifest: Manifest) -> str:
    model, treebank = _as_text(manifest.model.name), _as_text(manifest.treebank.name)
    table = "\n".join(f"| {key} | {_as_text(value)} |" for key, value in summary_rows(manifest))
    notes = " ".join(map(_as_text, manifest.treebank.notes))
    if manifest.holds_treebank:
        text = "It holds the treebank's words and trees, whose licence applies to it."
    elif manifest.seal:
        text = (
            "It is sealed: it holds no text, and its vectors are encrypted under a key that your "
            "own copy of the treebank gives."
        )
    else:
        text = (
            "Probing needs your own copy of the treebank. Its text can be read back from these "
            "vectors, which are not sealed, so its licence applies to them."
        )
    option = "" if manifest.holds_treebank else " --treebank YOUR_COPY"
    return f"""---
tags: [synprobe, probing, syntax]
viewer: false
---

# Hidden states of {model} on {treebank}

A synprobe feature cache, format version {manifest.stored_version}. {text}

| Field | Value |
|---|---|
{table}

`frz` is the pretrained model, and `rnd-N` its twin with random weights from seed N. {notes}

```sh
synprobe cache pull ADDRESS
synprobe probe{option}
```
"""


def _as_text(text: str) -> str:
    """Names come from users, and must not become Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>|&#$~!:@]", lambda match: f"&#{ord(match[0])};", text)
