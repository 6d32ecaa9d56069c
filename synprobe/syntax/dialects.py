"""What each family of bracketed treebanks holds besides words and phrases."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from synprobe.errors import require_choice

_WHOLE_CATEGORIES = ("multi-sentence",)
_MORPHOLOGY = re.compile(r"##.*##")
SGML_LINE = re.compile(r"(?m)^[ \t\ufeff]*<.*$")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    name: str
    evidence: Callable[[str], object]  # whether a file's text can only be of this dialect
    label_cuts: str = "-=|"
    dropped_nodes: tuple[str, ...] = ()
    is_empty_leaf: Callable[[str], object] = lambda leaf: False
    has_sgml: bool = False
    has_morphology: bool = False  # ##...## after a label
    has_lemmas: bool = False  # leaves are form-lemma
    marks_split_words: bool = False  # with a $ on each side of the split

    def bare_label(self, label: str) -> str:
        return _MORPHOLOGY.sub("", label) if self.has_morphology else label

    def category(self, label: str) -> str:
        return _cut(label, self.label_cuts)

    def form(self, leaf: str) -> str:
        if self.has_lemmas:
            # A hyphenated form has a hyphenated lemma, so the middle hyphen parts them.
            hyphens = [index for index in range(1, len(leaf) - 1) if leaf[index] == "-"]
            return leaf[: hyphens[len(hyphens) // 2]] if hyphens else leaf
        return leaf


@cache
def _cut(label: str, cuts: str) -> str:
    for whole in _WHOLE_CATEGORIES:
        if label.startswith(whole):
            return whole
    # A label that opens with a cut, such as -LRB-, is a name and not a function tag.
    return re.split(f"[{re.escape(cuts)}]", label)[0] or label


def _has(pattern: str) -> Callable[[str], object]:
    return re.compile(pattern).search


_has_ids = _has(r"\(ID\s")
_has_empty_elements = _has(r"\(-NONE-\s")


def _is_historical(text: str) -> object:
    signs = _has(r"\(CODE\s|\((C|W[A-Z]+P)[^\s()]* 0\)")
    return _has_ids(text) and signs(text) and not _has("[\u3040-\u30ff]")(text)


def _has_lemmas(text: str) -> object:
    if not _has_ids(text):
        return False
    leaves = re.findall(r"\((?!ID\s|CODE\s)[^\s()]+\s+([^\s()*0][^\s()]*)\)", text)
    return 2 * sum("-" in leaf[1:-1] for leaf in leaves) > len(leaves)


def _is_ctb(text: str) -> object:
    return SGML_LINE.search(text) or (_has_empty_elements(text) and "(PU " in text)


_KEYAKI = Dialect(
    name="keyaki",
    evidence=_has_ids,
    label_cuts="-;={",
    dropped_nodes=("ID",),
    is_empty_leaf=lambda leaf: leaf.startswith("*"),
)
_HISTORICAL = replace(
    _KEYAKI,
    name="penn-historical",
    evidence=_is_historical,
    dropped_nodes=("ID", "CODE"),
    is_empty_leaf=lambda leaf: leaf.startswith("*") or leaf == "0",
    marks_split_words=True,
)
_PTB = Dialect(name="ptb", evidence=_has_empty_elements, dropped_nodes=("-NONE-",))

# In the order in which their evidence is tried. The last needs none, and drops no leaf.
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        replace(_HISTORICAL, name="icepahc", evidence=_has_lemmas, has_lemmas=True),
        _HISTORICAL,
        _KEYAKI,
        replace(_PTB, name="ctb", evidence=_is_ctb, has_sgml=True),
        replace(
            _PTB, name="spmrl", evidence=_has(r"\([^\s()#]+##[^\s()]*##\s"), has_morphology=True
        ),
        _PTB,
        Dialect(name="gum", evidence=lambda text: True),
    )
}
_OTHER_NAMES = {"kainoki": "keyaki"}


def choose_dialect(name: str | None, texts: Iterable[str]) -> Dialect:
    """One dialect for all of a treebank's files: a short file may hold no evidence of its own."""
    if name is not None:
        require_choice("dialect", name, [*DIALECTS, *_OTHER_NAMES])
        return DIALECTS[_OTHER_NAMES.get(name, name)]
    text = "\n".join(texts)
    return next(dialect for dialect in DIALECTS.values() if dialect.evidence(text))
