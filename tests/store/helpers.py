import json
import os
import signal
import sys
from pathlib import Path

from synprobe import ProbeSpec, extract_features, run_probes
from synprobe.store import manifest, writer
from synprobe.store.cache import Cache
from synprobe.store.files import identity_of

CHUNK_BYTES = 8_000


def scores(cache, **options):
    """Those that come from the cache's vectors."""
    spec = ProbeSpec(precision="float32", decoder="greedy")
    records = run_probes(spec, cache=cache, force=True, **options)
    return [record["test"] for record in records if record["setup"] != "lookup"]


def files_of(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def rewrite_manifest(folder, edit):
    """As a stranger would: with a checksum that fits."""
    fields = json.loads((folder / "manifest.json").read_text())
    del fields["checksum"]
    edit(fields)
    (folder / "manifest.json").write_text(json.dumps(fields | {"checksum": identity_of(fields)}))


def chunk_place(cache, name, chunk):
    """The file that holds a chunk, and where in it."""
    if cache.manifest.backend == "zarr":
        return cache.path / f"arrays.zarr/{name}/c/{chunk}/0", 0
    path, offsets = Cache(cache.path).backend._layout(name, cache.info(name))
    return path, offsets[chunk]


def extract_in_child(spec, path, kill_at=None, file_limit=None, force=False):
    """Runs in a process of its own. It dies by SIGKILL at its n-th change to the cache's files,
    and otherwise notes how many it made."""
    import resource

    manifest._CHUNK_BYTES, writer._JOURNAL_SECONDS = CHUNK_BYTES, 0
    changes = 0

    def watch(event, arguments):
        nonlocal changes
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in ("os.rename", "os.remove")) and str(path) in str(arguments[0]):
            changes += 1
            if changes == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    if file_limit:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115, PTH123
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    try:
        extract_features(spec, cache=path, force=force)
    except OSError:
        sys.exit(28)
    path.with_name("changes").write_text(str(changes))
