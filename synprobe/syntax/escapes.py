"""The markup that treebank files put in place of characters."""

import re

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
# IcePaHC names the characters that its own notation uses; conversions to CoNLL-U keep the names.
_NAMED = {
    "ampersand": "&",
    "asterisk": "*",
    "at": "@",
    "closeparen": ")",
    "colon": ":",
    "dash": "-",
    "dollar": "$",
    "ellipsis": "…",
    "numbersign": "#",
    "openparen": "(",
    "percent": "%",
    "plus": "+",
    "slash": "/",
}
_CHARACTERS = {
    **_BRACKETS,
    **{escape.lower(): character for escape, character in _BRACKETS.items()},
    **{f"<{name}/>": character for name, character in _NAMED.items()},
    "\\/": "/",
    "\\*": "*",
}
_ESCAPE = re.compile("|".join(map(re.escape, _CHARACTERS)))
_ESCAPED = str.maketrans({"(": "-LRB-", ")": "-RRB-"} | dict.fromkeys(" \t\n\r", "_"))

# The Penn historical corpora spell old letters as the Helsinki Corpus does; y=e= has a raised e.
_OLD_LETTERS = {f"+{key}": letter for key, letter in zip("adgtADGT", "æðȝþÆÐȜÞ", strict=True)}
_HISTORICAL = {**_OLD_LETTERS, "<paren>": "(", "</paren>": ")", "<$$paren>": ")"}
_HISTORICAL_ESCAPE = re.compile("|".join([*map(re.escape, _HISTORICAL), r"(?<=\w)=(\w+)="]))
_NAME = re.compile(r"<\w+/>")


def has_escapes(text: str) -> bool:
    """A quick look, so that most sentences need no work word by word."""
    return _ESCAPE.search(text) is not None


def unescape(word: str) -> str:
    """The characters that a word of a file stands for: `(` for `-LRB-`."""
    return _ESCAPE.sub(lambda match: _CHARACTERS[match[0]], word)


def unescape_historical(word: str) -> str:
    """As `unescape`, with the historical corpora's markup. An unknown name is a ValueError."""
    word = _HISTORICAL_ESCAPE.sub(lambda match: match[1] or _HISTORICAL[match[0]], unescape(word))
    if unknown := _NAME.search(word):
        raise ValueError(f"{unknown[0]} names a character that is not known; write the character")
    return word


def escape_leaf(word: str) -> str:
    """A word as a bracketed file can hold it."""
    return word.translate(_ESCAPED)
