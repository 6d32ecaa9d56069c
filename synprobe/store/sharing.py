"""Push and pull. A remote cache has the layout of a cache's folder."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from synprobe.errors import CacheError, SynprobeError, as_message
from synprobe.progress import notice, progress_bar
from synprobe.store.backends import FILE_BACKENDS, backend_class
from synprobe.store.cache import Cache, read_checked
from synprobe.store.card import dataset_card
from synprobe.store.copying import import_cache, receive
from synprobe.store.destination import Destination, files_of, remote_manifest
from synprobe.store.files import format_size
from synprobe.store.manifest import CARD, MANIFEST, Manifest, encode_manifest
from synprobe.store.parts import WHOLE, Chunk, Outgoing, Part
from synprobe.store.remotes import Remote, open_remote, shown
from synprobe.store.scratch import scratch_folder
from synprobe.store.usage import in_use
from synprobe.store.workspace import Workspace
from synprobe.store.writer import require_space

_DOWNLOADS_AT_ONCE = 8
_STAGED_BYTES = 2 * 10**9  # sealed or converted at a time, and then the rest of an array


def push_cache(
    cache: Cache,
    address: str,
    part: Part = WHOLE,
    *,
    public: bool = False,
    publish_treebank: bool = False,
    workspace: str | Path | None = None,
) -> None:
    """Upload, adding to what is there. The manifest goes after its arrays. Those that must be
    sealed or converted pass through the workspace, a few at a time."""
    root = Workspace(workspace).root
    with in_use(cache.path), _talking_to(address) as remote:
        is_sealed = Outgoing(cache, part).manifest.seal is not None
        guarded = not is_sealed and not publish_treebank
        if (guarded and public) or (remote.open_for_push(public=public) and guarded):
            raise SynprobeError(
                f"everyone can read {shown(address)}, and the treebank's text can be read from "
                "a cache that is not sealed; seal it with --without-treebank, or if the "
                "treebank's licence allows, add --publish-treebank"
            )
        destination = Destination(remote, shown(address))
        outgoing = Outgoing(cache, part, destination.salt)
        manifest = outgoing.manifest
        manifest.backend = destination.backend_for(cache.manifest)
        destination.require_fit(manifest)
        is_ready = (
            outgoing.is_as_stored
            and not cache.one_file
            and manifest.backend == cache.manifest.backend
        )
        if is_ready:
            for name, info in manifest.arrays.items():  # never publish damage, or a link's target
                for chunk in info.chunks:
                    cache.stored_chunk(name, chunk)
        notice(
            f"Pushing {format_size(manifest.size)} in {len(files_of(manifest)):,} files to "
            f"{shown(address)}, {'sealed' if is_sealed else 'not sealed'}."
        )
        destination.begin(sealed=is_sealed)
        with progress_bar("push", total=manifest.size, unit="B") as bar:
            if is_ready:
                remote.upload(cache.path, files_of(manifest), bar.update)
            else:
                _upload_staged(outgoing, remote, root, bar.update)
        merged = destination.merged(manifest)
        remote.write(MANIFEST, encode_manifest(merged))
        remote.write(CARD, dataset_card(merged).encode())


def _upload_staged(
    outgoing: Outgoing, remote: Remote, root: Path, advance: Callable[[int], Any]
) -> None:
    manifest = outgoing.manifest
    groups: list[list[str]] = [[]]
    for name in manifest.arrays:
        if sum(manifest.arrays[earlier].size for earlier in groups[-1]) >= _STAGED_BYTES:
            groups.append([])
        groups[-1].append(name)
    for names in groups:
        with scratch_folder(root) as folder:
            require_space(root, sum(manifest.arrays[name].size for name in names))
            target = backend_class(manifest.backend)(folder, one_file=False)
            for name in names:
                outgoing.write(target, name, lambda _: None)
            remote.upload(folder, files_of(manifest, names), advance)


def pull_cache(
    address: str,
    part: Part = WHOLE,
    *,
    workspace: str | Path | None = None,
    cache: str | Path | None = None,
    backend: str | None = None,
) -> Cache:
    """Download and verify the chunks that the local cache lacks. A sealed cache needs no key."""
    space = Workspace(workspace)
    with _talking_to(address) as remote, scratch_folder(space.root) as scratch:
        suffix = Path(urlsplit(address).path).suffix.lower()
        if suffix in FILE_BACKENDS:
            notice("Downloading the whole file.")
            file = remote.fetch("", scratch, None).rename(scratch / f"pulled{suffix}")
            return import_cache(
                Cache(file), part, workspace=workspace, cache=cache, backend=backend
            )
        manifest = part.of(remote_manifest(remote, shown(address)))
        if part.without_treebank and not manifest.seal:
            raise CacheError(
                f"{shown(address)} is not sealed, and a pull cannot seal it; pull it with its "
                "treebank, then export or push it without"
            )
        path = Path(cache) if cache else space.cache_path(manifest, backend)
        read = partial(_downloaded, remote, manifest, scratch)
        return receive(manifest, read, path, backend, "pull")


def _downloaded(
    remote: Remote, manifest: Manifest, folder: Path, name: str, chunks: Sequence[int]
) -> Iterator[Chunk]:
    """Leaves just the files of these chunks in `folder`."""
    backend, info = backend_class(manifest.backend)(folder, one_file=False), manifest.arrays[name]
    files = backend.files_of(name, info, chunks)
    for stale in [path for path in folder.rglob("*") if path.is_file()]:
        if stale.relative_to(folder).as_posix() not in files:
            stale.unlink()
    absent = [file for file in files if not (folder / file).exists()]
    pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
    try:
        list(pool.map(lambda file: remote.fetch(file, folder, files[file]), absent))
    finally:
        pool.shutdown(cancel_futures=True)
    return ((read_checked(backend, name, info, chunk), info.seal_of(chunk)) for chunk in chunks)


@contextmanager
def _talking_to(address: str) -> Iterator[Remote]:
    try:
        yield open_remote(address)
    except Exception as error:  # three client libraries, each with errors of its own
        if isinstance(error, SynprobeError) or as_message(error):
            raise
        reason = f"no such file: {error}" if isinstance(error, FileNotFoundError) else error
        message = f"the transfer with {address} failed ({reason}); the same command carries on"
        raise SynprobeError(shown(message)) from error
