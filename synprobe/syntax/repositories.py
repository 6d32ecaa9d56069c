"""Repositories that hold more than their treebank, or list its splits apart from its files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from synprobe.specs.treebank import SPLITS

ReadFile = Callable[[str], str]  # the text at a path in the repository


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a repository keeps its treebank, in a clone or an archive alike."""

    landmark: str  # a glob that only this repository matches
    trees: str  # the folder of the released trees
    splits: Callable[[ReadFile], dict[str, str]] | None = None  # each document's split


def _gum_splits(read: ReadFile) -> dict[str, str]:
    sections = re.findall(r"(?ms)^## (train|dev|test)\s*$(.*?)(?=^#|\Z)", read("splits.md"))
    if len(sections) != len(SPLITS):
        raise ValueError("its splits.md does not list train, dev and test")
    return {name: split for split, text in sections for name in re.findall(r"GUM_\w+", text)}


def _craft_splits(read: ReadFile) -> dict[str, str]:
    return {name: s for s in SPLITS for name in read(f"articles/ids/craft-ids-{s}.txt").split()}


GUM = Layout(landmark="*/GUM_*", trees="const", splits=_gum_splits)
CRAFT = Layout(
    landmark="articles/ids/craft-ids-train.txt",
    trees="structural-annotation/treebank/penn",
    splits=_craft_splits,
)
_ICEPAHC = Layout(landmark="finished/[12]???.*.psd", trees="finished")
_DEEPEST = len(Path(CRAFT.trees).parts)


def layout_of(folder: Path) -> Layout | None:
    """The layout of the repository that this folder is a clone of."""
    candidates = (GUM,) if (folder / "splits.md").is_file() else (CRAFT, _ICEPAHC)
    return next((layout for layout in candidates if any(folder.glob(layout.landmark))), None)


def clone_around(folder: Path) -> tuple[Path, Layout] | None:
    """The clone that this folder is, or whose lists give the splits of the files in it."""
    if layout := layout_of(folder):
        return folder, layout
    for root in folder.resolve().parents[:_DEEPEST]:
        if (layout := layout_of(root)) and layout.splits:
            return root, layout
    return None
