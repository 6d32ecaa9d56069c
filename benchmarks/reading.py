"""`treebank info` on three million words, against the usual library doing nothing but parse them.

Each file is a real treebank, repeated.
"""

import tempfile
from pathlib import Path

from benchmarks.common import print_ratio, timed_command
from synprobe import load_treebank
from synprobe.syntax.tree_files import SUFFIXES, format_trees

WORDS = 3_000_000
# By kind of tree: the treebank, and the baseline's name and code
READERS = {
    "dependencies": ("Turkish", "conllu", "import conllu; [*map(len, conllu.parse_incr(file))]"),
    "constituents": ("GUM", "nltk", "import nltk; [*map(nltk.Tree.fromstring, file)]"),
}


def main(inputs):
    for kind, (name, library, code) in READERS.items():
        splits = load_treebank(inputs.treebank(name)).splits.values()
        sentences = [sentence for split in splits for sentence in split]
        words = sum(len(sentence.words) for sentence in sentences)
        repeats = -(-inputs.scaled(WORDS) // words)
        text = format_trees(sentences, (sentence.tree(kind) for sentence in sentences))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"repeated{SUFFIXES[kind][0]}")
            path.write_text(text * repeats, encoding="utf-8")
            ours = timed_command("treebank", "info", path)
            program = "-c", f"import sys; file = open(sys.argv[1], encoding='utf-8'); {code}"
            theirs = timed_command(path, program=program)
        check = f"{words * repeats:,} words of {name}"
        print_ratio(f"`treebank info`, {kind}", ours, f"{library}, parsing alone", theirs, check)
