"""The options that say which probes to fit. A test holds them to the fields of `ProbeSpec`."""

from typing import Annotated, Any

from typer import Option

from synprobe.commands import options
from synprobe.commands.groups import spec_from
from synprobe.specs.probing import Decoder, ProbeSpec, RecipeName, Search
from synprobe.specs.values import CPU_MEMORY, Pool


def _in(panel: str, flag: str, text: str) -> Any:
    return Option(flag, help=text, rich_help_panel=panel)


_LINEAR, _DATA, _TRAINING, _NAP = "Linear probes", "Other data", "Training", "NAP"


class ProbeOptions:
    probe: Annotated[
        str | None,
        Option(
            help="One or more of linear, tags, bilinear, polar, structural, depprobe and nap, "
            "with commas. "
            "Default: linear, or the one that your options select."
        ),
    ] = None
    setup: Annotated[
        str | None,
        Option(
            help="frz: the frozen model. rnd: its random twin. lookup: each word's commonest "
            "label. "
            "noise: random vectors. ftd: the fine-tuned model. Default: frz and every baseline at "
            "hand."
        ),
    ] = None
    seed: Annotated[
        str | None, Option(help="One or more. Default: those of the cache's random twins.")
    ] = None
    recipe: Annotated[
        RecipeName, Option(help="standard: the measurement to trust. paper: the paper's settings.")
    ] = ProbeSpec.recipe
    pool: Annotated[
        Pool | None, Option(help="Which of a word's tokens to use. Default: the recipe's.")
    ] = None
    convention: options.Convention = ProbeSpec.convention

    encoding: Annotated[
        str | None,
        _in(
            _LINEAR,
            "--encoding",
            f"One or more, with commas: {options.ENCODINGS} Default: 2-planar, levels.",
        ),
    ] = None
    tags: Annotated[
        str | None,
        _in(
            _LINEAR,
            "--tags",
            "Probe for tags: one or more of upos, xpos and feats:NAME, with commas.",
        ),
    ] = None
    decoder: Annotated[
        Decoder | None,
        _in(
            _LINEAR,
            "--decoder",
            "best: the likeliest valid tree. greedy: each word's best label, repaired. Default: "
            "best; greedy under --recipe paper.",
        ),
    ] = None
    hidden: Annotated[
        int | None,
        _in(_LINEAR, "--hidden", "Put a hidden layer of this width before the classifier."),
    ] = None
    control: Annotated[bool, _in(_LINEAR, "--control", "Add a control task, for selectivity.")] = (
        False
    )
    mdl: Annotated[bool, _in(_LINEAR, "--mdl", "Add the online-code description length.")] = False

    given: Annotated[
        int | None,
        _in(_DATA, "--given", "Measure what each layer adds to this one, in bits a word."),
    ] = None
    train_sentences: Annotated[
        str | None,
        _in(
            _DATA,
            "--train-sentences",
            "Train on this many sentences; several give a learning curve.",
        ),
    ] = None
    nonce: Annotated[
        bool,
        _in(
            _DATA,
            "--nonce",
            "Test on sentences with their content words swapped, from extract --nonce.",
        ),
    ] = False

    rank: Annotated[
        int | None, _in(_TRAINING, "--rank", "Of a probe's linear maps. Default: 128.")
    ] = None
    epochs: Annotated[
        int | None,
        _in(
            _TRAINING,
            "--epochs",
            "The most epochs, where training has epochs. Default: the recipe's.",
        ),
    ] = None
    batch_sentences: Annotated[
        int | None,
        _in(_TRAINING, "--batch-sentences", "Sentences in an update. Default: the recipe's."),
    ] = None
    keep_tuned: Annotated[
        bool,
        _in(_TRAINING, "--keep-tuned", "Keep the model that ftd tunes, so that parse can use it."),
    ] = False

    strategy: Annotated[
        str | None,
        _in(
            _NAP,
            "--strategy",
            "Selects NAP. One or more of top-down, left-corner, bottom-up, left-K-corner, "
            "uniform-THETA and, on dependency trees, head-corner; with commas.",
        ),
    ] = None
    search: Annotated[
        Search | None,
        _in(
            _NAP,
            "--search",
            "The layers at which to parse for F1. best: that with the shortest code on dev. "
            "Default: best; all under --recipe paper.",
        ),
    ] = None
    beam: Annotated[str, _in(_NAP, "--beam", "One or more beam sizes.")] = options.joined(
        ProbeSpec.beams
    )
    score: Annotated[
        str,
        _in(
            _NAP,
            "--score",
            "What ranks hypotheses. joint: actions and tokens. actions: actions alone.",
        ),
    ] = options.joined(ProbeSpec.scores)
    shift_pool: Annotated[
        int | None,
        _in(
            _NAP,
            "--shift-pool",
            "Hypotheses kept at each token. Default: a tenth of the beam, at least 10.",
        ),
    ] = None

    memory: Annotated[
        str | None,
        _in(
            options.RUNNING,
            "--memory",
            "Memory to stay within, such as 2GB; what does not fit is streamed. Default: "
            f"{CPU_MEMORY} for probes on a CPU, else what is free.",
        ),
    ] = None


def probe_spec(given: dict[str, Any]) -> ProbeSpec:
    names = {
        "setups": "setup",
        "probes": "probe",
        "encodings": "encoding",
        "tags": "tags",
        "scores": "score",
        "strategies": "strategy",
    }
    numbers = {"seeds": "seed", "beams": "beam", "train_sentences": "train_sentences"}
    lists = {
        "layers": given["layer"],
        **{field: options.names(given[key]) for field, key in names.items()},
        **{
            field: options.numbers(f"--{key.replace('_', '-')}", given[key])
            for field, key in numbers.items()
        },
    }
    return spec_from(ProbeSpec, given | lists)
