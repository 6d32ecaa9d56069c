"""Both stages in one call."""

from pathlib import Path

from synprobe.probe.requests import probes_asked
from synprobe.specs.extraction import ExtractSpec
from synprobe.specs.probing import ProbeSpec
from synprobe.store.results import Record
from synprobe.study.extraction import Extraction
from synprobe.study.probing import run_probes
from synprobe.syntax.loading import whole_treebank


def extract_and_probe(
    extract: ExtractSpec,
    probe: ProbeSpec,
    *,
    workspace: str | Path | None = None,
    force: bool = False,
) -> list[Record]:
    """Extract what the workspace lacks, then probe it. One record per run, as `run_probes`."""
    treebank = whole_treebank(extract.treebank)
    probes_asked(probe, treebank.kinds, treebank.name)  # before the slow stage, not after it
    cache = Extraction(extract, treebank, workspace).whole(force=force)
    return run_probes(probe, cache=cache, workspace=workspace, model=extract.model, force=force)
