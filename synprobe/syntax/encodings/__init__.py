"""Trees as one label per word."""

from collections.abc import Sequence
from typing import Any

from synprobe.errors import SynprobeError, require_choice
from synprobe.syntax.encodings.arc_hybrid import ArcHybrid
from synprobe.syntax.encodings.base import Encoding, Label, require_complete
from synprobe.syntax.encodings.bits import FourBit, SevenBit
from synprobe.syntax.encodings.hexatagging import Hexatagging
from synprobe.syntax.encodings.levels import Levels
from synprobe.syntax.encodings.relative import Relative
from synprobe.syntax.encodings.tetratagging import Tetratagging
from synprobe.syntax.encodings.two_planar import TwoPlanar
from synprobe.syntax.trees import TreeKind

__all__ = ["DEFAULT_ENCODINGS", "ENCODINGS", "Encoding", "Label", "get_encoding", "require_kind"]

ENCODINGS: dict[str, Encoding[Any]] = {
    encoding.name: encoding
    for encoding in (
        Relative(),
        TwoPlanar(),
        ArcHybrid(),
        FourBit(),
        SevenBit(),
        Hexatagging(),
        Levels(),
        Tetratagging(),
    )
}
DEFAULT_ENCODINGS: dict[TreeKind, str] = {"dependencies": "2-planar", "constituents": "levels"}


def get_encoding(choice: object) -> Encoding[Any]:
    """By name, or a user's own as it is."""
    if isinstance(choice, type) and issubclass(choice, Encoding):
        raise SynprobeError(f"give an instance of the encoding, {choice.__name__}(), not its class")
    if not isinstance(choice, Encoding):
        require_choice("encoding", str(choice), ENCODINGS)
        return ENCODINGS[str(choice)]
    require_complete(choice)
    if choice != ENCODINGS.get(choice.name, choice):
        raise SynprobeError(f"the name {choice.name} is taken; give your encoding another")
    return choice


def require_kind(encoding: Encoding[Any], kinds: Sequence[str], source: str) -> None:
    if encoding.kind not in kinds:
        fitting = ", ".join(name for name, other in ENCODINGS.items() if other.kind in kinds)
        raise SynprobeError(
            f"the encoding {encoding.name} needs {encoding.kind}, but {source} holds only "
            f"{kinds[0]}; choose from {fitting}"
        )
