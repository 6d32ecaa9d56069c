"""Options that several commands share. Their defaults come from `specs`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from synprobe.errors import SynprobeError
from synprobe.specs import extraction, probing, values

RUNNING = "Where and how it runs"
LAYERS = (
    "One (6), a list (0,6,12), a range (4-8), every second (0-12:2), a share of the depth (50%), "
    "last or all. Layer 0 is the embeddings."
)

ENCODINGS = (
    "relative, 2-planar, arc-hybrid, 4-bit, 7-bit or hexatagging for dependencies; "
    "levels or tetratagging for constituents."
)
OneEncoding = Annotated[str | None, Option("--encoding", help=ENCODINGS)]
Examples = Annotated[
    bool,
    Option("--examples", help="Draw test sentences in the report. Mind the treebank's licence."),
]
Convention = Annotated[
    probing.Convention,
    Option("--convention", help="Which brackets count in F1. evalb: all, punctuation too."),
]
Format = Annotated[
    extraction.Format | None,
    Option("--format", help="How the arrays are stored. Default: as they are now, else zarr."),
]
CacheTarget = Annotated[
    Path | None, Option("--cache", help="Put the cache in this folder, not in the workspace.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Out = Annotated[Path | None, Option("--out", help="Write to this file, not to standard output.")]

Workspace = Annotated[
    Path | None,
    Option(
        "--workspace",
        help=f"Holds caches and results. Default: ${values.WORKSPACE_VARIABLE}, "
        f"else ./{values.WORKSPACE}.",
        rich_help_panel=RUNNING,
    ),
]
Device = Annotated[
    str, Option("--device", help="auto, cpu, mps, cuda or cuda:N.", rich_help_panel=RUNNING)
]
Precision = Annotated[
    values.Precision,
    Option(
        "--precision",
        help="Of matrix products. auto: bfloat16 where the hardware has it.",
        rich_help_panel=RUNNING,
    ),
]
BatchTokens = Annotated[
    int | None,
    Option(
        "--batch-tokens", help="Tokens in a batch. Default: by device.", rich_help_panel=RUNNING
    ),
]
TrustRemoteCode = Annotated[
    bool,
    Option(
        "--trust-remote-code",
        help="Run the Python code that comes with the model.",
        rich_help_panel=RUNNING,
    ),
]
Force = Annotated[
    bool, Option("--force", help="Redo work that is already done.", rich_help_panel=RUNNING)
]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def numbers(option: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(item) for item in text.split(",")]
    except ValueError:
        raise SynprobeError(f"{option} takes whole numbers and commas, not {text!r}") from None


def joined(values: object) -> str:
    assert isinstance(values, tuple)
    return ",".join(map(str, values))
