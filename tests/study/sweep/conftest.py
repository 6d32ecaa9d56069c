import json
import shutil

import pytest

from synprobe import load_treebank
from synprobe.syntax.tree_files import format_trees
from tests.support import written

AWKWARD = 'it\'s a "$HOME" `id` name'


@pytest.fixture
def study(tiny_model, tmp_path):
    """Writes a study on a small treebank, with a model, folder and file of awkward names."""
    folder = tmp_path / AWKWARD
    shutil.copytree(tiny_model("gpt2"), folder / f"model {AWKWARD}")
    for split, sentences in load_treebank().splits.items():
        kept = sentences[: 24 if split == "train" else 6]
        text = format_trees(kept, [sentence.constituents for sentence in kept])
        written(folder / f"trees {AWKWARD}", f"{split}.trees", text)

    def write(rest):
        names = {"models": [f"model {AWKWARD}"], "treebanks": [f"trees {AWKWARD}"]}
        start = "".join(f"{key} = {json.dumps(value)}\n" for key, value in names.items())
        return written(folder, f"{AWKWARD}.toml", start + rest)

    return write
