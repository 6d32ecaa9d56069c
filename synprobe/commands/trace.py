"""The command that follows a NAP probe's beam through a user's sentences."""

import json
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import synprobe
from synprobe.commands import options
from synprobe.commands.treebank_options import Charset, Dialect
from synprobe.errors import SynprobeError
from synprobe.progress import notice
from synprobe.specs.treebank import TreebankSpec

app = typer.Typer()

MOST_DRAWN = 500
_RESULT = (
    "A NAP result: a name, a path, a saved probe, or what it is of, such as left-corner,joint."
)
_FILE = "A sentence a line, or a treebank file; - is standard input."


@app.command()
def trace(
    result: Annotated[str, Argument(help=_RESULT)],
    file: Annotated[str, Argument(help=_FILE)],
    beam: Annotated[int | None, Option(help="Its size. Default: the result's.")] = None,
    parses: Annotated[int, Option(min=1, help="How many of the best to show at a word.")] = 3,
    model: Annotated[str | None, Option(help="The model's folder, if it is a local one.")] = None,
    tokenised: Annotated[
        bool, Option("--tokenised", "--tokenized", help="Words are separated by tabs or spaces.")
    ] = False,
    as_json: options.Json = False,
    out: Annotated[Path | None, Option("--out", help="Write a page of drawings here.")] = None,
    force: Annotated[bool, Option("--force", help="Let --out replace any file.")] = False,
    charset: Charset = TreebankSpec.charset,
    dialect: Dialect = None,
    workspace: options.Workspace = None,
    device: options.Device = "auto",
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Follow a NAP probe word by word: its best parses, its surprisal, and its revisions."""
    from synprobe.store.outputs import check_output, write_output
    from synprobe.syntax.sentence_files import read_sentences

    sentences = read_sentences(file, tokenised=tokenised, charset=charset, dialect=dialect)
    if out:
        check_output(out, inputs=[result, file], force=force)
        if len(few := [*islice(sentences, MOST_DRAWN + 1)]) > MOST_DRAWN:
            raise SynprobeError(f"a page holds at most {MOST_DRAWN} sentences; give fewer")
    probe = synprobe.load_probe(
        result, model=model, workspace=workspace, device=device, trust_remote_code=trust_remote_code
    )
    drawn, records = [], []
    for number, one in enumerate(
        synprobe.trace_sentences(probe, few if out else sentences, beam=beam)
    ):
        drawn += [one] if out else []
        if as_json:
            records += [{"sentence": number} | record for record in one.records(parses)]
        else:
            print(one.table(parses), end="\n\n")
    if as_json:
        print(json.dumps(records, indent=1))
    if out:
        from synprobe.parsing.trace_drawings import traces_html

        heading = ", ".join(filter(None, probe.description))
        heading += f"; read with beam {beam}" if beam else ""
        page = traces_html(drawn, heading=heading, is_page=True)
        write_output(out, page.encode(), inputs=[result, file], force=force)
        notice(f"The drawings are in {out}.")
