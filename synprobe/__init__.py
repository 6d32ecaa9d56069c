"""How much syntax does a language model hold, in which layer, and in what form?"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `synprobe --help` does not wait for torch.
_HOME_OF = {
    "ExtractSpec": "specs",
    "ProbeSpec": "specs",
    "TreebankSpec": "specs",
    "SynprobeError": "errors",
    "load_treebank": "syntax.loading",
    "score_files": "syntax.scoring",
    "open_cache": "store.workspace",
    "list_caches": "store.workspace",
    "Part": "store.copying",
    "export_cache": "store.copying",
    "import_cache": "store.copying",
    "push_cache": "store.sharing",
    "pull_cache": "store.sharing",
    "remove_cache": "store.removal",
    "extract_features": "study.extraction",
    "extract_and_probe": "study.pipeline",
    "run_probes": "study.probing",
}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'synprobe' has no attribute {name!r}")
    return getattr(import_module(f"synprobe.{_HOME_OF[name]}"), name)
