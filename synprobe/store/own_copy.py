"""A manifest that withholds its treebank, and the user's own copy, which makes it whole."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from synprobe.errors import CacheError
from synprobe.specs.treebank import TreebankSpec
from synprobe.store.files import digest
from synprobe.store.manifest import FORMAT_VERSION, Manifest, Seal, SplitInfo
from synprobe.store.sealing import Key, Splits, is_guessable, words_and_trees
from synprobe.syntax.treebank import Treebank, serialise_sentences
from synprobe.syntax.trees import Sentence, TreeKind

_HINT_DIGITS = 4  # enough to name the split that differs, too few to confirm a guess at it


class _Withheld(msgspec.Struct):
    """In the open, these would let one split be guessed without the others."""

    digests: dict[str, tuple[str, str]]
    nonce_of: str | None


def sealed_manifest(manifest: Manifest, splits: Splits, key: Key, salt: bytes) -> Manifest:
    info = manifest.treebank
    digests = {name: (split.digest, split.token_digest) for name, split in info.splits.items()}
    withheld = msgspec.json.encode(_Withheld(digests, info.nonce_of))
    seal = Seal(
        withheld=key.seal_bytes(withheld, _label(manifest), salt).hex(),
        hints={
            name: _hints(splits[name], info.kinds)
            for name in info.splits
            if not is_guessable(splits[name])
        },
    )
    return msgspec.structs.replace(manifest, version=FORMAT_VERSION, seal=seal)


def load_own_copy(manifest: Manifest, spec: TreebankSpec) -> Treebank:
    """The treebank that `spec` names, made into what this cache was extracted from."""
    from synprobe.syntax.loading import load_treebank

    info = manifest.treebank
    if spec.is_sample and not info.synthetic:
        raise lacking_treebank(manifest)
    is_lone_file = spec.path and not spec.named_splits and Path(spec.path).is_file()
    if is_lone_file and "train" not in info.splits and info.nonce_of is None:
        spec = replace(spec, path=None, test=spec.path)
    treebank = load_treebank(spec)
    if info.nonce_of is None:
        return treebank
    from synprobe.syntax.nonce import nonce_treebank

    return nonce_treebank(treebank)


def lacking_treebank(manifest: Manifest) -> CacheError:
    how = "is sealed" if manifest.has_seals else "was shared without its treebank"
    return CacheError(
        f"this cache {how}; give your copy of {manifest.treebank.name} with --treebank"
    )


def matched(
    manifest: Manifest, treebank: Treebank, locate: Callable[[str, Sequence[Sentence]], str | None]
) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest with all that it withheld, and each split as a cache stores it. If the
    treebank is another, the error says where, as far as the manifest or `locate` can tell."""
    info = manifest.treebank
    splits = {name: treebank.splits[name] for name in info.splits}
    try:
        _require_same_kinds(manifest, treebank)
        for name, sentences in splits.items():
            if place := locate(name, sentences) or _other_size(info.splits[name], sentences):
                raise ValueError(f"the {name} split differs ({place})")
        if manifest.seal:
            manifest = _opened(manifest, manifest.seal, splits)
        contents = {name: serialise_sentences(sentences) for name, sentences in splits.items()}
        for name, content in contents.items():
            if digest(content) != manifest.treebank.splits[name].digest:
                raise ValueError(
                    f"the {name} split has the right words and trees, but other columns, "
                    "comments or spacing"
                    if manifest.seal
                    else f"the {name} split has the right size, but a word, tree or comment differs"
                )
    except ValueError as difference:
        same_files = info.source is not None and info.source == treebank.source
        advice = "The files are the right ones: check" if same_files else "Check its release,"
        message = (
            f"your treebank is not the {info.name} of this cache: {difference}. {advice} "
            "--dialect, --split-seed, --max-sentences and --skip-faulty."
        )
        raise CacheError(" ".join([message, *info.notes])) from None
    return manifest, contents


def _require_same_kinds(manifest: Manifest, treebank: Treebank) -> None:
    kinds = manifest.treebank.kinds
    if treebank.kinds != kinds:
        raise ValueError(f"it holds {' and '.join(treebank.kinds)}, not {' and '.join(kinds)}")


def _other_size(wanted: SplitInfo, sentences: Sequence[Sentence]) -> str | None:
    words = sum(len(sentence.words) for sentence in sentences)
    if (len(sentences), words) == (wanted.sentences, wanted.words):
        return None
    return (
        f"it has {len(sentences):,} sentences and {words:,} words, "
        f"not {wanted.sentences:,} and {wanted.words:,}"
    )


def _opened(manifest: Manifest, seal: Seal, splits: Splits) -> Manifest:
    info = manifest.treebank
    try:
        content = Key.of(splits, info.kinds).open_bytes(
            bytes.fromhex(seal.withheld), _label(manifest)
        )
    except ValueError:
        raise ValueError(_difference(seal, splits, info.kinds)) from None
    withheld = msgspec.json.decode(content, type=_Withheld)
    if withheld.digests.keys() != info.splits.keys():
        raise ValueError("the cache's seal is for other splits")
    whole = {
        name: msgspec.structs.replace(info.splits[name], digest=text, token_digest=tokens)
        for name, (text, tokens) in withheld.digests.items()
    }
    info = msgspec.structs.replace(info, splits=whole, nonce_of=withheld.nonce_of)
    return msgspec.structs.replace(manifest, treebank=info)


def _difference(seal: Seal, splits: Splits, kinds: Sequence[TreeKind]) -> str:
    for name in (name for name in splits if name in seal.hints):
        pairs = zip(_hints(splits[name], kinds), seal.hints[name], strict=True)
        for what, (ours, theirs) in zip(("words", "trees"), pairs, strict=True):
            if ours != theirs:
                return f"the {name} split has the right size, but other {what}"
    if unhinted := [name for name in splits if name not in seal.hints]:
        return f"the {' or '.join(unhinted)} split has other words or trees"
    return "a word or a tree differs, or else the cache's manifest was changed"


def _hints(sentences: Sequence[Sentence], kinds: Sequence[TreeKind]) -> tuple[str, str]:
    """Of the words, and of the words with their trees. They take no salt, so that many copies
    of a cache tell no more than one."""
    words, trees = (
        hashlib.sha256(msgspec.json.encode(words_and_trees(sentences, of))).hexdigest()
        for of in ((), kinds)
    )
    return words[:_HINT_DIGITS], trees[:_HINT_DIGITS]


def _label(manifest: Manifest) -> str:
    return f"{manifest.identity} {manifest.model.revision}"
