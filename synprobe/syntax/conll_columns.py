"""The layouts of columns in the CoNLL family, each brought to CoNLL-U's ten."""

import re
from dataclasses import dataclass
from itertools import islice

from conllu.parser import DEFAULT_FIELDS

COLUMNS = len(DEFAULT_FIELDS)
ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(COLUMNS)
DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")

_OTHER_NAMES = {"upostag": "upos", "cpostag": "upos", "xpostag": "xpos", "postag": "xpos"}
_FIRST_ROWS = 50
_KNOWN = (
    "CoNLL-U and CoNLL-X have 10, or 8 without the last two, and CoNLL 2009 has 14 or more; "
    "name any others in a first line such as '# global.columns = ID FORM HEAD DEPREL'"
)


@dataclass(frozen=True)
class Columns:
    """What each column of a file holds, under CoNLL-U's names."""

    names: tuple[str, ...]
    is_open: bool = False  # whether a row may have more

    def standard(self, cells: list[str], position: int) -> list[str]:
        """The ten cells of CoNLL-U, for the row at this position of its sentence."""
        wanted = len(self.names)
        if len(cells) < wanted or (len(cells) > wanted and not self.is_open):
            is_spaced = len(cells) == 1 and len(cells[0].split()) >= wanted
            hint = "spaces do not part columns" if is_spaced else _KNOWN
            raise ValueError(f"expected {wanted} tab-separated columns, found {len(cells)}; {hint}")
        if self is CONLL_U:
            return cells
        named = {"id": str(position)} | dict(zip(self.names, cells, strict=False))
        return [named.get(name, "_") for name in DEFAULT_FIELDS]


CONLL_U = Columns(DEFAULT_FIELDS)
_CONLL_X = Columns(DEFAULT_FIELDS[:DEPS])
# Each gold column is followed by a predicted one, and semantic roles come last.
_CONLL_2009 = Columns(
    ("id", "form", "lemma", "", "xpos", "", "feats", "", "head", "", "deprel", ""), is_open=True
)


def declared_columns(declaration: str) -> Columns:
    """From the names in a `# global.columns` line. Raises ValueError if they give no tree."""
    names = tuple(_OTHER_NAMES.get(name, name) for name in declaration.lower().split())
    for name in ("form", "head", "deprel"):
        if names.count(name) != 1:
            raise ValueError(f"global.columns must name one {name.upper()} column")
    return CONLL_U if names == DEFAULT_FIELDS else Columns(names)


def undeclared_columns(text: str) -> Columns:
    """The layout that most of the first rows have, so that one bad row does not decide it."""
    lines = islice(re.finditer(r"(?m)^[^#\s].*\t.*", text), _FIRST_ROWS)
    layouts = [_layout_of(line[0].rstrip(" \t").split("\t")) for line in lines]
    return max((CONLL_U, _CONLL_X, _CONLL_2009), key=layouts.count)


def _layout_of(cells: list[str]) -> Columns:
    if len(cells) == len(_CONLL_X.names):
        return _CONLL_X
    if len(cells) >= len(_CONLL_2009.names):
        feats, _, head, predicted_head = cells[6:10]
        if head.isdigit() and not feats.isdigit() and re.fullmatch(r"\d+|_", predicted_head):
            return _CONLL_2009
    return CONLL_U
