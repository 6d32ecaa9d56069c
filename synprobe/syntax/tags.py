"""Parts of speech and morphological features, read from sentences and written back."""

import re
from collections.abc import Mapping, Sequence

from conllu.parser import parse_dict_value

from synprobe.errors import SynprobeError
from synprobe.syntax.conll_columns import FEATS, UPOS, XPOS
from synprobe.syntax.conllu_files import conllu_rows, joined_rows, word_rows
from synprobe.syntax.trees import Sentence

_COLUMNS = {"upos": UPOS, "xpos": XPOS, "feats": FEATS}
_NAME = re.compile(r"upos|xpos|feats(:[^\s|=,]+)?")


def require_tag_name(name: str) -> None:
    """Refuse a name that is neither a column of tags nor `feats:` and one feature."""
    if not _NAME.fullmatch(name):
        raise SynprobeError(
            f"unknown tags {name!r}; choose from upos, xpos, feats, or one feature, as in "
            "feats:Number"
        )


def tags_of(sentence: Sentence, name: str) -> list[str | None]:
    """Each word's tag, or None where it has none. `xpos` also gives a bracketed tree's tags."""
    require_tag_name(name)
    column, _, feature = name.partition(":")
    cells = [row[_COLUMNS[column]] for row in word_rows(conllu_rows(sentence))]
    if feature:
        return [_features(cell).get(feature) or None for cell in cells]
    tags = [None if cell in ("_", "") else cell for cell in cells]
    if column == "xpos" and sentence.constituents and not any(tags):
        return list(sentence.constituents.tags)
    return tags


def format_tags(sentence: Sentence, tags: Mapping[str, Sequence[str | None]]) -> str:
    """The sentence as CoNLL-U with these tags, by name, in place of its own. None clears one."""
    rows = conllu_rows(sentence)
    for name, values in tags.items():
        require_tag_name(name)
        column, _, feature = name.partition(":")
        for row, value in zip(word_rows(rows), values, strict=True):
            cell = _with_feature(row[FEATS], feature, value) if feature else value
            row[_COLUMNS[column]] = cell or "_"
    return joined_rows(rows) + "\n\n"


def _features(cell: str) -> dict[str, str | None]:
    return parse_dict_value(cell) or {}


def _with_feature(cell: str, feature: str, value: str | None) -> str:
    pairs = [pair for pair in cell.split("|") if pair.partition("=")[0] not in (feature, "_", "")]
    if value is not None:
        pairs.append(f"{feature}={value}")
    return "|".join(sorted(pairs, key=lambda pair: pair.partition("=")[0].lower()))
