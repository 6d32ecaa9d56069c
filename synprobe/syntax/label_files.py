"""Label files: `word<TAB>label` rows, with a blank line after each sentence."""

from pathlib import Path
from typing import Any

from synprobe.errors import FileError, SynprobeError
from synprobe.progress import notice
from synprobe.specs.treebank import TreebankSpec
from synprobe.syntax.differences import word_difference
from synprobe.syntax.encodings import DEFAULT_ENCODINGS, Encoding, Label, get_encoding, require_kind
from synprobe.syntax.escapes import unescape
from synprobe.syntax.text_files import line_blocks, read_text, require_sentence_length
from synprobe.syntax.tree_files import format_trees, read_tree_file
from synprobe.syntax.trees import Sentence


def encode_trees(
    path: str | Path,
    encoding: str | Encoding[Any] | None = None,
    *,
    dialect: str | None = TreebankSpec.dialect,
    charset: str = TreebankSpec.charset,
    skip_faulty: bool = TreebankSpec.skip_faulty,
) -> str:
    """A file of trees as the text of a label file."""
    trees = read_tree_file(Path(path), dialect=dialect, charset=charset, skip_faulty=skip_faulty)
    encoding = get_encoding(encoding or DEFAULT_ENCODINGS[trees.kind])
    require_kind(encoding, [trees.kind], str(trees.path))
    for what, count in trees.removed.items():
        notice(f"Removed {count:,} {what}.")
    if trees.faults:
        notice(f"Left out {len(trees.faults):,} faulty sentences.")
    rows = []
    lossy = 0
    for sentence in trees.sentences:
        tree = sentence.tree(encoding.kind)
        labels = encoding.labels_from_tree(tree)
        lossy += encoding.tree_from_labels(labels, sentence)[0] != tree
        words = sentence.constituents.leaves if sentence.constituents else sentence.words
        rows += [f"{w}\t{encoding.format_label(x)}\n" for w, x in zip(words, labels, strict=True)]
        rows.append("\n")
    if lossy:
        notice(f"{encoding.name} cannot hold every arc of {lossy:,} trees.")
    return "".join(rows)


def decode_labels(
    path: str | Path,
    encoding: str | Encoding[Any],
    *,
    gold: str | Path | None = None,
    dialect: str | None = TreebankSpec.dialect,
    charset: str = TreebankSpec.charset,
    skip_faulty: bool = TreebankSpec.skip_faulty,
) -> str:
    """A label file as the text of trees. Tags, comments and other columns come from `gold`."""
    path, encoding = Path(path), get_encoding(encoding)
    labelled = _read_labels(path, encoding, charset)
    sentences = [Sentence(words=words) for _, words, _ in labelled]
    if gold is not None:
        trees = read_tree_file(
            Path(gold), dialect=dialect, charset=charset, skip_faulty=skip_faulty
        )
        require_kind(encoding, [trees.kind], str(gold))
        sentences = trees.sentences
        if len(sentences) != len(labelled):
            raise SynprobeError(
                f"{path} has {len(labelled):,} sentences but {gold} has {len(sentences):,}"
            )
    decoded = []
    for (line, words, labels), sentence in zip(labelled, sentences, strict=True):
        spelt = sentence.constituents.leaves if sentence.constituents else sentence.words
        if words not in (sentence.words, spelt) and tuple(map(unescape, words)) != sentence.words:
            how = word_difference(words, spelt)
            raise FileError(path, line, f"the words differ from those of the gold sentence ({how})")
        decoded.append(encoding.tree_from_labels(labels, sentence))
    if repaired := sum(repairs > 0 for _, repairs in decoded):
        notice(f"Repaired {repaired:,} of {len(decoded):,} trees.")
    return format_trees(sentences, (tree for tree, _ in decoded))


def _read_labels(
    path: Path, encoding: Encoding[Any], charset: str
) -> list[tuple[int, tuple[str, ...], list[Label]]]:
    sentences = []
    for block in line_blocks(read_text(path, charset)):
        words, labels = [], []
        for number, line in block:
            if line.startswith(("-BOS-\t-BOS-", "-EOS-\t-EOS-")):
                continue  # the dummy rows of dep2label and tree2labels
            try:
                word, text = _word_and_label(line)
                labels.append(encoding.parse_label(text))
            except ValueError:
                problem = f"expected a word, a tab and a {encoding.name} label, found {line[:60]!r}"
                raise FileError(path, number, problem) from None
            words.append(word)
        if not words:
            raise FileError(path, block[0][0], "a sentence with no words")
        require_sentence_length(words, path, block[0][0])
        sentences.append((block[0][0], tuple(words), labels))
    if not sentences:
        raise SynprobeError(f"{path} holds no labels")
    return sentences


def _word_and_label(line: str) -> tuple[str, str]:
    """A tag may stand between them, as dep2label and tree2labels write it."""
    cells = line.split("\t")
    if all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells):
        cells = [cell[1:-1].replace('""', '"') for cell in cells]  # as a spreadsheet saves them
    if len(cells) not in (2, 3) or not cells[0]:
        raise ValueError(line)
    return cells[0].strip(" ") or cells[0], cells[-1].strip(" ")
