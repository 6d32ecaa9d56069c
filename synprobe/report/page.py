"""One self-contained HTML page, with its figures and tables as files beside it."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import jinja2

from synprobe.errors import SynprobeError
from synprobe.report.drawing import Picture, figure_style
from synprobe.report.examples import examples_of
from synprobe.report.exports import as_csv, latex_text
from synprobe.report.page_files import check_report, write_report_files
from synprobe.report.pair_section import pair_section
from synprobe.report.pair_tables import labelled_apart
from synprobe.report.sections import sections
from synprobe.report.series import series_of
from synprobe.report.table import Table
from synprobe.report.tree_svg import as_svg
from synprobe.store.files import slug
from synprobe.store.pair_results import require_any_results
from synprobe.store.results import Record
from synprobe.store.workspace import Workspace

_LONGEST_NAME = 120


def write_report(
    records: Sequence[Record] | None = None,
    *,
    out: str | Path | None = None,
    examples: bool = False,
    workspace: str | Path | None = None,
    names: Mapping[str, str] | None = None,
    force: bool = False,
) -> Path:
    """Of these records, or else of all in the workspace. Sentences appear only with `examples`,
    or if they are the bundled sample's. `names` gives models, treebanks and probes, as `results`
    lists them, other names to be shown by. `force` also replaces files of the user's."""
    space = Workspace(workspace)
    records = require_any_results({}, workspace=workspace) if records is None else records
    if not records:
        raise SynprobeError(f"there are no results to report in {space.root}; run `synprobe probe`")
    path = Path(out) if out else space.root / "report.html"
    folder = check_report(path, force=force)
    distinct = {record["result"]: record for record in records}.values()
    of_probes, on_pairs = labelled_apart(distinct, names or {})
    records, every = of_probes + on_pairs, series_of(of_probes)
    with figure_style():
        parts = sections(of_probes, every)
        if on_pairs:
            parts.insert(1, pair_section(on_pairs, every))
    named = _named(item for section in parts for item in section.items)
    templates = _templates()
    page = templates.get_template("report.html").render(
        records=records,
        sections=parts,
        file_names={id(item): name for name, item in named.items()},
        folder=folder.name,
        examples=[
            (series, examples_of(series.best.records[0]))
            for series in every
            if examples or series.first["synthetic"]
        ],
        versions=sorted({item for record in records for item in record["versions"].items()}),
        revisions=sorted({(record["model_label"], record["revision"]) for record in records}),
    )
    files: dict[str, bytes] = {}
    for name, item in named.items():
        if isinstance(item, Picture):
            files |= {f"{name}.{suffix}": item.files[suffix] for suffix in ("pdf", "png")}
        else:
            # Spreadsheets take a file without a byte order mark for a local character set.
            files[f"{name}.csv"] = as_csv(item).encode("utf-8-sig")
            files[f"{name}.tex"] = (
                templates.get_template("table.tex").render(table=item, name=name).encode()
            )
    write_report_files(path, page.encode(), files, force=force)
    return path


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("synprobe.report"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"latex": latex_text, "base64": lambda b: base64.b64encode(b).decode()}
    templates.tests["table"] = lambda item: isinstance(item, Table)
    templates.globals |= {"id": id, "zip": zip, "as_svg": as_svg}
    return templates


def _named(items: Iterable[Table | Picture]) -> dict[str, Table | Picture]:
    named: dict[str, Table | Picture] = {}
    for item in items:
        name = stem = slug(item.title, _LONGEST_NAME).lower().replace(".", "-")
        while name in named:
            name = f"{stem}-{len(named)}" if name == stem else f"{name}x"
        named[name] = item
    return named
