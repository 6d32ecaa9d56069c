"""The command line's options, each declared once. Their defaults come from `specs`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from synprobe import specs
from synprobe.errors import SynprobeError

_TREEBANK = "Treebank"
_NAP = "NAP"
_RUNNING = "Where and how it runs"

Model = Annotated[str, Option("--model", help="A Hugging Face model's name, or a folder.")]
Revision = Annotated[
    str | None, Option("--revision", help="A branch, tag or commit of the model on the Hub.")
]
Spacing = Annotated[
    specs.Spacing,
    Option(
        "--spacing",
        help="A space between all words, or the text as written. auto: spaced, but natural for "
        "a causal model on a script without spaces.",
    ),
]
_ENCODINGS = (
    "relative, 2-planar, arc-hybrid, 4-bit, 7-bit or hexatagging for dependencies; "
    "levels or tetratagging for constituents."
)
Encodings = Annotated[
    str | None,
    Option("--encoding", help=f"One or more, with commas: {_ENCODINGS} Default: 2-planar, levels."),
]
OneEncoding = Annotated[str | None, Option("--encoding", help=_ENCODINGS)]
Control = Annotated[
    bool, Option("--control", help="Add a control task to each linear probe, for selectivity.")
]
Mdl = Annotated[
    bool, Option("--mdl", help="Add the online-code description length to each linear probe.")
]
Rank = Annotated[
    int | None,
    Option("--rank", help=f"Of the structural probe's map. Default: {specs.Structural.rank}."),
]
Examples = Annotated[
    bool,
    Option("--examples", help="Draw test sentences in the report. Mind the treebank's licence."),
]
Recipe = Annotated[
    specs.RecipeName,
    Option("--recipe", help="standard: the measurement to trust. paper: the paper's settings."),
]
Convention = Annotated[
    specs.Convention,
    Option("--convention", help="Which brackets count in F1. evalb: all, punctuation too."),
]
Format = Annotated[
    specs.Format | None,
    Option("--format", help="How the arrays are stored. Default: as they are now, else zarr."),
]
CacheTarget = Annotated[
    Path | None, Option("--cache", help="Put the cache in this folder, not in the workspace.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Out = Annotated[Path | None, Option("--out", help="Write to this file, not to standard output.")]

Strategies = Annotated[
    str | None,
    Option(
        "--strategy",
        help="Selects NAP. One or more of top-down, left-corner, bottom-up, left-K-corner and "
        "uniform-THETA, with commas.",
        rich_help_panel=_NAP,
    ),
]
Beams = Annotated[str, Option("--beam", help="One or more beam sizes.", rich_help_panel=_NAP)]
Scores = Annotated[
    str,
    Option(
        "--score",
        help="What ranks hypotheses. joint: actions and tokens. actions: actions alone.",
        rich_help_panel=_NAP,
    ),
]
ShiftPool = Annotated[
    int | None,
    Option(
        "--shift-pool",
        help="Hypotheses kept at each token. Default: a tenth of the beam, at least 10.",
        rich_help_panel=_NAP,
    ),
]
Epochs = Annotated[
    int | None,
    Option("--epochs", help="The most epochs, where training has epochs. Default: the recipe's."),
]

Treebank = Annotated[
    str | None,
    Option(
        "--treebank",
        help="A folder, one file, or a name to download: UD_Welsh-CCG@2.9, gum, keyaki. "
        "Default: the bundled synthetic sample.",
        rich_help_panel=_TREEBANK,
    ),
]
SplitPath = Annotated[
    Path | None, Option(help="This split's file or folder.", rich_help_panel=_TREEBANK)
]
Dialect = Annotated[
    str | None,
    Option(
        "--dialect",
        help="Of bracketed trees: ptb, ctb, spmrl, gum, keyaki, icepahc or penn-historical. "
        "Default: by the evidence in the files.",
        rich_help_panel=_TREEBANK,
    ),
]
Charset = Annotated[
    str, Option("--charset", help="The files' character set.", rich_help_panel=_TREEBANK)
]
SplitSeed = Annotated[
    int,
    Option("--split-seed", help="Draws the splits that are missing.", rich_help_panel=_TREEBANK),
]
MaxSentences = Annotated[
    int | None,
    Option(
        "--max-sentences",
        help="Thin the treebank to this many sentences, each split in proportion.",
        rich_help_panel=_TREEBANK,
    ),
]

Workspace = Annotated[
    Path | None,
    Option(
        "--workspace",
        help=f"Holds caches and results. Default: ${specs.WORKSPACE_VARIABLE}, "
        f"else ./{specs.WORKSPACE}.",
        rich_help_panel=_RUNNING,
    ),
]
Device = Annotated[
    str, Option("--device", help="auto, cpu, mps, cuda or cuda:N.", rich_help_panel=_RUNNING)
]
Precision = Annotated[
    specs.Precision,
    Option(
        "--precision",
        help="Of matrix products. auto: bfloat16 where the hardware has it.",
        rich_help_panel=_RUNNING,
    ),
]
BatchTokens = Annotated[
    int | None,
    Option(
        "--batch-tokens", help="Tokens in a batch. Default: by device.", rich_help_panel=_RUNNING
    ),
]
Memory = Annotated[
    str | None,
    Option(
        "--memory",
        help="Memory to stay within, such as 2GB; vectors that do not fit are streamed. "
        f"Default: {specs.CPU_MEMORY}, or a GPU's free memory.",
        rich_help_panel=_RUNNING,
    ),
]
DeviceMap = Annotated[
    str | None,
    Option(
        "--device-map",
        help="Spread the model: auto, or limits such as 0=20GB,1=20GB,cpu=60GB. "
        "Default: spread it only if it does not fit its GPU.",
        rich_help_panel=_RUNNING,
    ),
]
TrustRemoteCode = Annotated[
    bool,
    Option(
        "--trust-remote-code",
        help="Run the Python code that comes with the model.",
        rich_help_panel=_RUNNING,
    ),
]
Force = Annotated[
    bool, Option("--force", help="Redo work that is already done.", rich_help_panel=_RUNNING)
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
