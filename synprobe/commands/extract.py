"""The `extract` command."""

from typing import Annotated, Any

import typer
from typer import Option

import synprobe
from synprobe.commands import options
from synprobe.commands.groups import spec_from, taking
from synprobe.commands.treebank_options import TreebankOptions, treebank_spec
from synprobe.errors import SynprobeError
from synprobe.specs import extraction
from synprobe.specs.extraction import ExtractSpec, StoredPool

app = typer.Typer()

Model = Annotated[str, Option("--model", help="A Hugging Face model's name, or a folder.")]
Revision = Annotated[
    str | None, Option("--revision", help="A branch, tag or commit of the model on the Hub.")
]
Spacing = Annotated[
    extraction.Spacing,
    Option(
        "--spacing",
        help="A space between all words, or the text as written. auto: spaced, but natural for "
        "a causal model on a script without spaces.",
    ),
]
DeviceMap = Annotated[
    str | None,
    Option(
        "--device-map",
        help="Spread the model over several GPUs: auto, or limits such as 0=20GB,1=20GB. "
        "Default: --device alone.",
        rich_help_panel=options.RUNNING,
    ),
]
Memory = Annotated[
    str | None,
    Option(
        "--memory",
        help="Memory to stay within, such as 2GB: the GPU's, or on a CPU the whole process's. "
        "A model that does not fit is streamed. Default: what is free.",
        rich_help_panel=options.RUNNING,
    ),
]
Nonce = Annotated[
    bool,
    Option("--nonce", help="Also cache the test split with its content words swapped for others."),
]


class ExtractionOptions:
    """Those that `run` takes too."""

    revision: Revision = ExtractSpec.revision
    spacing: Spacing = ExtractSpec.spacing
    device: options.Device = ExtractSpec.device
    precision: options.Precision = ExtractSpec.precision
    memory: Memory = ExtractSpec.memory
    nonce: Nonce = ExtractSpec.nonce
    device_map: DeviceMap = ExtractSpec.device_map
    batch_tokens: options.BatchTokens = ExtractSpec.batch_tokens
    trust_remote_code: options.TrustRemoteCode = ExtractSpec.trust_remote_code


def extract_spec(given: dict[str, Any]) -> ExtractSpec:
    lists = {
        "layers": given["layer"],
        "setups": options.names(given["setup"]),
        "seeds": options.numbers("--seed", given["seed"]),
    }
    return spec_from(ExtractSpec, given | lists | {"treebank": treebank_spec(given)})


@app.command()
@taking(TreebankOptions, ExtractionOptions)
def extract(
    context: typer.Context,
    model: Model,
    setup: Annotated[
        str, Option(help="frz: the pretrained model. rnd: its twin with random weights.")
    ] = options.joined(ExtractSpec.setups),
    layer: Annotated[str, Option(help=options.LAYERS)] = str(ExtractSpec.layers),
    seed: Annotated[str, Option(help="A random twin for each seed.")] = options.joined(
        ExtractSpec.seeds
    ),
    pool: Annotated[
        StoredPool | None,
        Option(help="Store a row per word, to save disk. Default: none; first for CANINE."),
    ] = ExtractSpec.pool,
    backend: options.Format = ExtractSpec.backend,
    cache: options.CacheTarget = None,
    shard: Annotated[
        str | None,
        Option(help="This worker's share, such as 2/4. The last one to finish joins them."),
    ] = None,
    workspace: options.Workspace = None,
    force: options.Force = False,
) -> None:
    """Run a model once over a treebank, cache its hidden states, and print the cache's path."""
    spec = extract_spec(context.params)
    if shard is None:
        print(synprobe.extract_features(spec, workspace=workspace, cache=cache, force=force).path)
    elif force:
        raise SynprobeError("--force does not go with --shard; remove the cache first")
    elif joined_cache := synprobe.extract_shard(spec, shard, workspace=workspace, cache=cache):
        print(joined_cache.path)
