"""Paths and small helpers that many tests share."""

import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from synprobe.specs.treebank import TreebankSpec
from synprobe.syntax.tree_files import read_tree_file

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(relative):
    """Reference data that is not ours to distribute."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path


def read(path, dialect=None, charset="utf-8-sig"):
    return read_tree_file(path, dialect=dialect, charset=charset)


def conllu_text(heads, words=None, relations=None):
    words = words or [f"w{index}" for index in range(len(heads))]
    relations = relations or ["root" if head == 0 else "dep" for head in heads]
    rows = zip(words, heads, relations, strict=True)
    lines = [f"{i}\t{w}\t_\t_\t_\t_\t{h}\t{r}\t_\t_\n" for i, (w, h, r) in enumerate(rows, 1)]
    return "".join(lines) + "\n"


def written(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def treebank_of(folder, sentences):
    """The same sentences, each a chain of arcs, in all three splits."""
    text = "".join(conllu_text(list(range(len(words))), words) for words in sentences)
    path = written(folder, "words.conllu", text)
    return TreebankSpec(train=path, dev=path, test=path)


def sentence_rows(cache, array, sentence):
    alignment = cache.alignment(array.split("/")[1])
    start, tokens, words = alignment.sentences[sentence]
    return cache.array(array)[start : start + (words if cache.manifest.pool else tokens)]


def relative_error(found, expected):
    """The worst row's."""
    found, expected = np.asarray(found, dtype=np.float64), np.asarray(expected, dtype=np.float64)
    assert found.shape == expected.shape
    return (np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


@contextmanager
def served(folder):
    """Serves a folder on loopback. `fail` maps a request's path to an error status, or to None."""
    state = SimpleNamespace(requests=[], fail=lambda path: None)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            if status := state.fail(self.path):
                self.send_error(status)
            else:
                super().do_GET()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    state.url = f"http://127.0.0.1:{server.server_port}"
    yield state
    server.shutdown()


def wait_until(condition, process=None, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline and (process is None or process.poll() is None)
        time.sleep(0.05)
