"""Which dialect bracketed files are in. Where their evidence conflicts, the user is asked."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from synprobe.errors import SynprobeError
from synprobe.syntax.dialects import DIALECTS, SGML_LINE, Dialect

_ID = "an ID node"
_CLAUSE = "a clause label such as IP-MAT"
_CODE = "a CODE node"
_ZERO = "a null 0"
_SPLIT = "a split word"
_KANA = "kana"
_TRACE = "a trace with no -NONE- tag"
_NONE = "a -NONE- tag"
_DISFLUENCY = "a -DFL- tag"
_SGML = "an SGML line"
_PU = "a PU tag"
_MORPHOLOGY = "##...## in a label"
_SIGNS = {
    _ID: r"\(ID\s",
    _CLAUSE: r"\((?:IP-MAT|IP-SUB|CP-THT)\b",
    _CODE: r"\(CODE\s",
    _ZERO: r"\((?:C|W[A-Z]+P)(?:-[^\s()]*)?\s+0\s*\)",
    _SPLIT: r"[$@](?<=\w[$@])\s*\)(?:[\s)]*(?:\([^\s()]+\s+)+)[$@]\w",
    _KANA: "[\u3040-\u30ff]",
    _TRACE: r"\(W?(?:NP|PP|ADVP|ADJP)(?:[-=;][^\s()]*)?\s+\*(?:\w+\*)?(?:-\d+)?\s*\)",
    _NONE: r"\(-NONE-\s",
    _DISFLUENCY: r"\(-DFL-\s",
    _SGML: SGML_LINE.pattern,
    _PU: r"\(PU\s",
    _MORPHOLOGY: r"##(?<=[^\s()#]##)[^\s()]*##\s",
}
_WORD = re.compile(r"\((?!ID\s|CODE\s)[^\s()]+\s+([^\s()*0][^\s()]*)\s*\)")
_ENOUGH_WORDS = 20  # for one file's share of hyphens to mean something


class _Evidence:
    """Where each sign is first met. Signs are looked for only when they are asked about."""

    def __init__(self, texts: Mapping[Path, str]) -> None:
        self._texts = texts
        self._places: dict[str, str | None] = {}

    def first(self, *signs: str) -> str | None:
        """The first of these signs that the files show, and where."""
        for sign in signs:
            if sign not in self._places:
                self._places[sign] = self._find(sign)
            if place := self._places[sign]:
                return place
        return None

    def _find(self, sign: str) -> str | None:
        for path, text in self._texts.items():
            if match := re.search(_SIGNS[sign], text):
                line = text.count("\n", 0, match.start()) + 1
                return f"{path}:{line} has {sign}"
        return None


def evident_dialect(texts: Mapping[Path, str]) -> Dialect:
    """One dialect for all of a treebank's files: a short file may hold no evidence of its own."""
    evidence = _Evidence(texts)
    penn = evidence.first(_NONE, _DISFLUENCY, _SGML, _MORPHOLOGY)
    if corpus_search := evidence.first(_ID, _CLAUSE):
        if penn:
            _ask(f"{corpus_search}, but {penn}", "penn-historical", "keyaki", "ptb")
        return DIALECTS[_corpus_search_dialect(evidence, texts)]
    if penn:
        return DIALECTS[_penn_dialect(evidence)]
    if markup := evidence.first(_CODE, _TRACE, _ZERO):
        _ask(f"{markup}, and nothing else tells", "penn-historical", "icepahc", "keyaki", "gum")
    return DIALECTS["gum"]


def _penn_dialect(evidence: _Evidence) -> str:
    signs = {
        "ctb": evidence.first(_SGML),
        "spmrl": evidence.first(_MORPHOLOGY),
        "switchboard": evidence.first(_DISFLUENCY, _CODE),
    }
    shown = {name: place for name, place in signs.items() if place}
    if len(shown) > 1:
        _ask(", but ".join(shown.values()), *shown)
    return next(iter(shown), "ctb" if evidence.first(_PU) else "ptb")


def _corpus_search_dialect(evidence: _Evidence, texts: Mapping[Path, str]) -> str:
    if _has_lemmas(texts):
        return "icepahc"
    historical, kana = evidence.first(_CODE, _ZERO, _SPLIT), evidence.first(_KANA)
    if kana and (code := evidence.first(_CODE)):
        _ask(f"{kana}, but {code}", "keyaki", "penn-historical")
    return "penn-historical" if historical and not kana else "keyaki"


def _has_lemmas(texts: Mapping[Path, str]) -> bool:
    """Whether leaves are form-lemma. In a corpus where they are, nearly all have a hyphen."""
    hyphenated = total = 0
    verdicts: dict[bool, Path] = {}
    for path, text in texts.items():
        words = _WORD.findall(text)
        count = sum("-" in word[1:-1] for word in words)
        hyphenated, total = hyphenated + count, total + len(words)
        if len(words) >= _ENOUGH_WORDS:
            if 1 / 3 < count / len(words) < 2 / 3:
                doubt = f"{count:,} of the {len(words):,} leaves of {path} look like form-lemma"
                _ask(doubt, "icepahc", "penn-historical")
            verdicts.setdefault(2 * count > len(words), path)
    if len(verdicts) > 1:
        doubt = f"the leaves of {verdicts[True]} are form-lemma, but not those of {verdicts[False]}"
        _ask(doubt, "icepahc", "penn-historical")
    return 2 * hyphenated > total


def _ask(doubt: str, *likely: str) -> NoReturn:
    raise SynprobeError(
        f"which dialect are these trees in? {doubt}. Name it with --dialect "
        f"({' or '.join(likely)}), or keep files of different corpora apart"
    )
