"""The options that choose and read a treebank."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from synprobe.commands.groups import spec_from
from synprobe.specs.treebank import TreebankSpec

_TREEBANK = "Treebank"

Treebank = Annotated[
    str | None,
    Option(
        "--treebank",
        help="A folder, one file, or a name to download: UD_Welsh-CCG@2.9, gum, keyaki, craft. "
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
        help="Of bracketed trees: ptb, switchboard, ctb, spmrl, gum, keyaki, icepahc or "
        "penn-historical. Default: by the evidence in the files.",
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
SkipFaulty = Annotated[
    bool,
    Option(
        "--skip-faulty",
        help="Leave out, and count, sentences whose trees are faulty.",
        rich_help_panel=_TREEBANK,
    ),
]


class TreebankOptions:
    treebank: Treebank = None
    train: SplitPath = None
    dev: SplitPath = None
    test: SplitPath = None
    dialect: Dialect = TreebankSpec.dialect
    charset: Charset = TreebankSpec.charset
    split_seed: SplitSeed = TreebankSpec.split_seed
    max_sentences: MaxSentences = TreebankSpec.max_sentences
    skip_faulty: SkipFaulty = TreebankSpec.skip_faulty


def treebank_spec(given: dict[str, Any]) -> TreebankSpec:
    return spec_from(TreebankSpec, given | {"path": given["treebank"]})
