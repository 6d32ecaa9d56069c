"""A part of the report's page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from synprobe.report.drawing import Picture
from synprobe.report.table import Table

# Past this many answers to a question, sentences no longer help, and the tables speak alone.
MOST_FINDINGS = 8


class Finding(NamedTuple):
    subject: str
    sentence: str
    caveats: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """One without items is left out. Its findings open the page, under its `question`."""

    title: str
    note: str  # how to read the items
    items: Sequence[Table | Picture]
    question: str = ""
    findings: Sequence[Finding] = ()
