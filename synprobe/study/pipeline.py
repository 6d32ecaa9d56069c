"""Both stages in one call."""

from pathlib import Path
from typing import Any

from synprobe.specs import ExtractSpec, ProbeSpec
from synprobe.study.extraction import extract_treebank, whole_treebank
from synprobe.study.probing import run_probes
from synprobe.study.requests import check_request


def extract_and_probe(
    extract: ExtractSpec,
    probe: ProbeSpec,
    *,
    workspace: str | Path | None = None,
    force: bool = False,
) -> list[dict[str, Any]]:
    treebank = whole_treebank(extract.treebank)
    check_request(probe, treebank.kinds, treebank.name)  # before the slow stage, not after it
    cache = extract_treebank(extract, treebank, workspace=workspace, force=force)
    return run_probes(probe, cache=cache, workspace=workspace, model=extract.model, force=force)
