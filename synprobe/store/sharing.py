"""Push and pull. A remote cache has the layout of a cache's folder."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from synprobe.errors import CacheError, SynprobeError
from synprobe.progress import notice, progress_bar
from synprobe.store.backends import FILE_BACKENDS, Backend, backend_class
from synprobe.store.cache import Cache, parse_manifest, reading
from synprobe.store.card import dataset_card
from synprobe.store.containers import Container, plain_file
from synprobe.store.copying import WHOLE, Part, import_cache, receive
from synprobe.store.manifest import CARD, MANIFEST, MAX_MANIFEST_BYTES, Manifest, encode_manifest
from synprobe.store.remotes import Remote, open_remote
from synprobe.store.workspace import Workspace

_DOWNLOADS_AT_ONCE = 8


def push_cache(
    cache: Cache,
    address: str,
    part: Part = WHOLE,
    *,
    public: bool = False,
    publish_treebank: bool = False,
) -> None:
    """Upload, adding to what is there. The manifest goes after its arrays."""
    if cache.one_file:
        raise CacheError(f"{cache.path} is a one-file cache; import it, then push that")
    manifest = part.of(cache.manifest)
    guarded = any(name.startswith("text/") for name in manifest.arrays) and not publish_treebank
    for name, info in manifest.arrays.items():  # never publish damage, or a link's target
        for chunk in info.chunks:
            cache.chunk(name, chunk)
    with _talking_to(address) as remote:
        if (guarded and public) or (remote.open_for_push(public=public) and guarded):
            raise SynprobeError(
                f"everyone can read {_shown(address)}, and this cache holds the treebank's text; "
                "add --without-treebank, or if its licence allows, --publish-treebank"
            )
        merged = _with_remote_arrays(manifest, remote, _shown(address))
        arrays = manifest.arrays.items()
        names = sorted({f for n, i in arrays for f in cache.backend.files_of(n, i, i.chunks)})
        size = sum(plain_file(cache.path, name).stat().st_size for name in names)
        with progress_bar("push", total=size, unit="B") as bar:
            remote.upload(cache.path, names, bar.update)
        remote.write(MANIFEST, encode_manifest(merged))
        remote.write(CARD, dataset_card(merged).encode())


def _with_remote_arrays(manifest: Manifest, remote: Remote, address: str) -> Manifest:
    with tempfile.TemporaryDirectory() as folder:
        try:
            there = _remote_manifest(remote, Path(folder), address)
        except FileNotFoundError:
            with suppress(FileNotFoundError):
                remote.fetch(CARD, Path(folder), None)
                raise CacheError(
                    f"{address} has a {CARD} of its own; push to an empty place"
                ) from None
            return manifest
    other_twin = any(there.twins.get(name, ours) != ours for name, ours in manifest.twins.items())
    if (there.identity, there.backend) != (manifest.identity, manifest.backend) or other_twin:
        raise CacheError(f"{address} holds another cache; push to an empty place")
    if there.holds_treebank and not manifest.holds_treebank:
        notice(f"{address} still holds the treebank's text from an earlier push.")
    return msgspec.structs.replace(
        manifest, arrays=there.arrays | manifest.arrays, twins=there.twins | manifest.twins
    )


def pull_cache(
    address: str,
    part: Part = WHOLE,
    *,
    workspace: str | Path | None = None,
    cache: str | Path | None = None,
    backend: str | None = None,
) -> Cache:
    """Download and verify the chunks that the local cache lacks."""
    space = Workspace(workspace)
    space.root.mkdir(parents=True, exist_ok=True)
    with _talking_to(address) as remote, tempfile.TemporaryDirectory(dir=space.root) as scratch:
        suffix = Path(urlsplit(address).path).suffix.lower()
        if suffix in FILE_BACKENDS:
            notice("Downloading the whole file.")
            file = remote.fetch("", Path(scratch), None).rename(Path(scratch) / f"pulled{suffix}")
            return import_cache(
                Cache(file), part, workspace=workspace, cache=cache, backend=backend
            )
        manifest = part.of(_remote_manifest(remote, Path(scratch), _shown(address)))
        path = Path(cache) if cache else space.cache_path(manifest, backend)
        source_of = partial(_downloaded, remote, manifest, Path(scratch) / "download")
        return receive(manifest, source_of, path, backend, "pull")


def _downloaded(
    remote: Remote, manifest: Manifest, folder: Path, name: str, chunks: Iterable[int]
) -> Backend:
    """Leave just the files of these chunks in `folder`."""
    backend = backend_class(manifest.backend)(folder, one_file=False)
    files = backend.files_of(name, manifest.arrays[name], chunks)
    for stale in [path for path in folder.rglob("*") if path.is_file()]:
        if stale.relative_to(folder).as_posix() not in files:
            stale.unlink()
    absent = [file for file in files if not (folder / file).exists()]
    pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
    try:
        list(pool.map(lambda file: remote.fetch(file, folder, files[file]), absent))
    finally:
        pool.shutdown(cancel_futures=True)
    return backend


def _remote_manifest(remote: Remote, folder: Path, address: str) -> Manifest:
    remote.fetch(MANIFEST, folder, MAX_MANIFEST_BYTES)
    with reading(f"the manifest of {address}"):
        content = Container(folder).read(MANIFEST, MAX_MANIFEST_BYTES)
    return parse_manifest(content, address)


@contextmanager
def _talking_to(address: str) -> Iterator[Remote]:
    try:
        yield open_remote(address)
    except SynprobeError:
        raise
    except Exception as error:  # three client libraries, each with errors of its own
        reason = f"no such file: {error}" if isinstance(error, FileNotFoundError) else error
        message = f"the transfer with {address} failed ({reason}); the same command carries on"
        raise SynprobeError(_shown(message)) from error


def _shown(text: str) -> str:
    """Without the passwords and signatures that an address can hold."""
    return re.sub(r"(?<=://)[^/@\s]*@|\?[^\s)']*", "", text)
