"""The `cache` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import synprobe
from synprobe.commands import options
from synprobe.commands.groups import taking
from synprobe.commands.treebank_options import TreebankOptions, treebank_spec
from synprobe.errors import CacheError

app = typer.Typer(help="List, check, share and remove caches.", no_args_is_help=True)

_Cache = Annotated[str, Argument(help="A cache's path, or its name in the workspace.")]
_CacheOrOnly = Annotated[
    str | None, Argument(help="A cache's path or name. Default: the workspace's only cache.")
]
_Address = Annotated[
    str,
    Argument(
        help="hf://datasets/OWNER/NAME or s3://BUCKET/FOLDER. A pull also takes NAME@REVISION, "
        "or an HTTP address."
    ),
]
_Layers = Annotated[str, Option("--layer", help="Only these: 6, or 0,6,12, or 4-8, or last.")]
_Setups = Annotated[str | None, Option("--setup", help="Only frz, or only rnd.")]
_WithoutTreebank = Annotated[
    bool,
    Option(
        "--without-treebank",
        help="Leave out the text, and seal the rest: it opens only for those who own the treebank.",
    ),
]


@app.command()
def ls(as_json: options.Json = False, workspace: options.Workspace = None) -> None:
    """List the workspace's caches."""
    from synprobe.report.columns import format_columns
    from synprobe.store.files import format_size

    found = synprobe.list_caches(workspace)
    if as_json:
        print(json.dumps(found, indent=1))
        return
    rows = [["name", "model", "treebank", "holds", "size"]]
    for entry in found:
        if entry["state"] == "finished":
            holds = ", ".join(f"{name} ({len(layers)})" for name, layers in entry["layers"].items())
            holds += ", sealed" * entry["sealed"]
            rows.append(
                [
                    entry["name"],
                    entry["model_label"],
                    entry["treebank_label"],
                    holds,
                    format_size(entry["bytes"]),
                ]
            )
        else:
            rows.append([entry["name"], "", "", entry["state"], ""])
    print(format_columns(rows, left=4) if found else "This workspace holds no caches.")


@app.command()
def info(
    cache: _CacheOrOnly = None, as_json: options.Json = False, workspace: options.Workspace = None
) -> None:
    """Show what a cache holds."""
    from synprobe.report.columns import format_columns
    from synprobe.store.card import summarise, summary_rows

    manifest = synprobe.open_cache(cache, workspace=workspace).manifest
    if as_json:
        print(json.dumps(summarise(manifest), indent=1))
    else:
        print(format_columns(summary_rows(manifest), left=2), *manifest.treebank.notes, sep="\n")


@app.command()
@taking(TreebankOptions)
def verify(
    context: typer.Context, cache: _CacheOrOnly = None, workspace: options.Workspace = None
) -> None:
    """Check every chunk, and name those that are damaged. With --treebank, check seals too."""
    opened = _opened(context, cache, workspace)
    if damage := opened.verify():
        print(*damage, sep="\n")
        raise CacheError(
            f"{len(damage):,} part(s) of {opened.path} are damaged; "
            "the extract, import or pull that made the cache mends them"
        )
    print(f"{opened.path} is sound.")


@app.command()
@taking(TreebankOptions)
def export(
    context: typer.Context,
    cache: _Cache,
    file: Annotated[Path, Argument(help="A .zip (Zarr) or .h5 (HDF5) file to write.")],
    layer: _Layers = "all",
    setup: _Setups = None,
    without_treebank: _WithoutTreebank = False,
    workspace: options.Workspace = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a cache, or a part of it, to one file."""
    source = _opened(context, cache, workspace)
    print(
        synprobe.export_cache(source, file, _part(layer, setup, without_treebank), force=force).path
    )


@app.command("import")
def import_(
    source: Annotated[str, Argument(help="An exported file, or a cache's folder.")],
    layer: _Layers = "all",
    setup: _Setups = None,
    backend: options.Format = None,
    cache: options.CacheTarget = None,
    workspace: options.Workspace = None,
) -> None:
    """Verify a cache and copy it into the workspace."""
    opened = synprobe.open_cache(source, workspace=workspace)
    part = _part(layer, setup)
    print(
        synprobe.import_cache(opened, part, workspace=workspace, cache=cache, backend=backend).path
    )


@app.command()
@taking(TreebankOptions)
def push(
    context: typer.Context,
    cache: _Cache,
    address: _Address,
    layer: _Layers = "all",
    setup: _Setups = None,
    without_treebank: _WithoutTreebank = False,
    public: Annotated[bool, Option("--public", help="Make a new Hub repository public.")] = False,
    publish_treebank: Annotated[
        bool,
        Option("--publish-treebank", help="Allow a cache that is not sealed in a public place."),
    ] = False,
    workspace: options.Workspace = None,
) -> None:
    """Upload a cache to the Hugging Face Hub or S3. A new repository or bucket is private."""
    source = _opened(context, cache, workspace)
    part = _part(layer, setup, without_treebank)
    synprobe.push_cache(
        source, address, part, public=public, publish_treebank=publish_treebank, workspace=workspace
    )


@app.command()
def pull(
    address: _Address,
    layer: _Layers = "all",
    setup: _Setups = None,
    backend: options.Format = None,
    cache: options.CacheTarget = None,
    workspace: options.Workspace = None,
) -> None:
    """Download and verify a cache, or some of its layers."""
    part = _part(layer, setup)
    print(
        synprobe.pull_cache(address, part, workspace=workspace, cache=cache, backend=backend).path
    )


@app.command()
def rm(cache: _Cache, workspace: options.Workspace = None) -> None:
    """Delete a cache, and nothing else, unless another process is using it. Its results stay."""
    synprobe.remove_cache(cache, workspace=workspace)


def _opened(context: typer.Context, cache: str | None, workspace: Path | None) -> "synprobe.Cache":
    """With the user's own copy of its treebank, if they gave one."""
    opened, own_copy = (
        synprobe.open_cache(cache, workspace=workspace),
        treebank_spec(context.params),
    )
    if not own_copy.is_sample:
        opened.supply_treebank(own_copy)
    return opened


def _part(layer: str, setup: str | None, without_treebank: bool = False) -> "synprobe.Part":
    return synprobe.Part(
        layers=layer, setups=options.names(setup), without_treebank=without_treebank
    )
