"""The command that parses a user's sentences with kept probes."""

import json
import mmap
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Argument, Option

import synprobe
from synprobe.commands import options
from synprobe.commands.groups import taking
from synprobe.commands.result_options import ResultOptions, selection
from synprobe.commands.treebank_options import Charset, Dialect
from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.specs.treebank import TreebankSpec

if TYPE_CHECKING:
    from synprobe.parsing.parses import Parse

app = typer.Typer()

MOST_DRAWINGS = 2_000
_ARGUMENTS = (
    "Results, and last the sentences. A result is a name, a path, an export, a saved probe, or "
    "what it is of, such as relative,layer=7; the options narrow it, and without a layer it is "
    "the best on dev. FILE has a sentence a line, or is a treebank file; - is standard input."
)
_OUT = "Write to this file. If it ends in .html, it is a page of drawings."
_TOKENISED = "Words are separated by tabs, or by spaces where a line has no tab."
_MEMORY = "What the model may use, such as 4GB. Default: what is free."


@app.command()
@taking(ResultOptions)
def parse(
    context: typer.Context,
    arguments: Annotated[list[str], Argument(metavar="[RESULT]... FILE", help=_ARGUMENTS)],
    tokenised: Annotated[bool, Option("--tokenised", "--tokenized", help=_TOKENISED)] = False,
    as_json: options.Json = False,
    out: Annotated[Path | None, Option("--out", help=_OUT)] = None,
    force: Annotated[bool, Option("--force", help="Let --out replace any file.")] = False,
    charset: Charset = TreebankSpec.charset,
    dialect: Dialect = None,
    workspace: options.Workspace = None,
    device: options.Device = "auto",
    memory: Annotated[str | None, Option(help=_MEMORY, rich_help_panel=options.RUNNING)] = None,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Parse your own sentences to CoNLL-U or brackets; with several results, side by side."""
    from synprobe.store.outputs import check_output, write_output
    from synprobe.syntax.sentence_files import read_sentences

    *results, file = arguments
    if Path(file).suffix.lower() in (".json", ".zip", ".safetensors"):
        raise SynprobeError(f"{file} is no file of sentences; give that last, after the results")
    if out:
        check_output(out, inputs=arguments, force=force)
    sentences = read_sentences(file, tokenised=tokenised, charset=charset, dialect=dialect)
    probes = synprobe.load_probes(
        *results,
        workspace=workspace,
        device=device,
        memory=memory,
        trust_remote_code=trust_remote_code,
        **selection(context.params),
    )
    from synprobe.parsing.views import drawings_html, shared_description

    notice(f"Parsing with {shared_description(probes) or f'{len(probes)} probes'}.")
    for name in sorted({probe.family.name for probe in probes if not probe.family.directed}):
        notice(f"The {name} probe finds edges: which end is the head means nothing.")
    if out and out.suffix.lower() in (".html", ".htm"):
        most = MOST_DRAWINGS // len(probes)
        if len(few := [*islice(sentences, most + 1)]) > most:
            raise SynprobeError(
                f"a page holds at most {MOST_DRAWINGS:,} trees, which is {most:,} sentences here; "
                "give fewer"
            )
        found = [*synprobe.parse_sentences(probes, few)]
        page = drawings_html([parse for parses in found for parse in parses], is_page=True)
        write_output(out, page.encode(), inputs=arguments, force=force)
        _print(_texts(found, as_json))
        notice(f"The drawings are in {out}.")
    elif out:
        _write(out, _texts(synprobe.parse_sentences(probes, sentences), as_json), arguments, force)
    else:
        _print(_texts(synprobe.parse_sentences(probes, sentences), as_json))


def _texts(found: Iterable[Sequence["Parse"]], as_json: bool) -> Iterator[str]:
    from synprobe.parsing.views import side_by_side

    opening, width = "[\n", shutil.get_terminal_size((120, 0)).columns
    for number, parses in enumerate(found):
        if not as_json:
            yield parses[0].text if len(parses) == 1 else side_by_side(parses, width)
            continue
        for one in parses:
            yield opening + json.dumps({"sentence": number} | one.as_record())
            opening = ",\n"
    yield "\n]\n" * as_json


def _print(texts: Iterable[str]) -> None:
    """In UTF-8, as treebank files are, whatever the locale."""
    sys.stdout.buffer.writelines(text.encode() for text in texts)
    sys.stdout.buffer.flush()


def _write(out: Path, texts: Iterable[str], inputs: Sequence[str], force: bool) -> None:
    """Whole or not at all, and never all in memory."""
    from synprobe.store.outputs import write_output

    with tempfile.TemporaryFile() as scratch:
        scratch.writelines(text.encode() for text in texts)
        scratch.flush()
        with mmap.mmap(scratch.fileno(), 0, access=mmap.ACCESS_READ) as content:
            write_output(out, cast(bytes, content), inputs=inputs, force=force)
