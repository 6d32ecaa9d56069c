"""Places that a cache is pushed to and pulled from: the Hugging Face Hub, S3 and HTTP."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import fsspec
import huggingface_hub
from huggingface_hub import errors as hub_errors
from tenacity import retry, retry_if_not_exception_type, stop_after_attempt, wait_exponential

from synprobe.errors import CacheError, SynprobeError
from synprobe.extras import require_extra
from synprobe.progress import notice
from synprobe.store.files import replacing

_retrying = retry(
    retry=retry_if_not_exception_type(
        (FileNotFoundError, PermissionError, SynprobeError, KeyboardInterrupt)
    ),
    stop=stop_after_attempt(5),
    wait=wait_exponential(multiplier=0.25),
    reraise=True,
)


class Limits(NamedTuple):
    """What a place should stay under."""

    files: int
    entries: int  # in one folder


class Remote(ABC):
    """A folder of files, or with the name "" one file."""

    limits: Limits | None = None

    @abstractmethod
    def fetch(self, name: str, folder: Path, limit: int | None) -> Path:
        """Download to `folder / name`. Raises FileNotFoundError if there is no such file."""

    def open_for_push(self, *, public: bool) -> bool:
        """Create the place if need be, and say whether everyone can read it."""
        raise SynprobeError("HTTP is for pulling only; push to s3://... or hf://datasets/...")

    def upload(self, root: Path, names: Sequence[str], advance: Callable[[int], Any]) -> None:
        """Send these files of the folder `root`, except those that are there already."""
        raise NotImplementedError

    def files(self) -> list[str]:
        raise NotImplementedError

    def write(self, name: str, content: bytes) -> None:
        raise NotImplementedError


class _FileSystem(Remote):
    def __init__(self, system: Any, base: str, **open_options: Any) -> None:
        self._system = system
        self._base = base.rstrip("/")
        self._open_options = open_options

    @_retrying
    def fetch(self, name: str, folder: Path, limit: int | None) -> Path:
        target = folder / (name or "file")
        with (
            self._system.open(self._address(name), "rb", **self._open_options) as source,
            replacing(target) as scratch,
            scratch.open("wb") as file,
        ):
            while block := source.read(2**22):
                if limit is not None and file.tell() + len(block) > limit:
                    raise CacheError(f"the remote {name} is larger than its manifest allows")
                file.write(block)
        return target

    def _address(self, name: str) -> str:
        return f"{self._base}/{name}" if name else self._base


class _Http(_FileSystem):
    def __init__(self, url: str) -> None:
        require_extra("sharing", "aiohttp", "pulling over HTTP")
        system = fsspec.filesystem("http", client_kwargs={"trust_env": True})
        # A plain stream needs no range requests. A size saves asking for it, a request that
        # would report any failure as a missing file.
        super().__init__(system, url, block_size=0, size=2**62)


class _S3(_FileSystem):
    def __init__(self, url: str) -> None:
        require_extra("sharing", "s3fs", "sharing through S3")
        system = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
        super().__init__(system, url.removeprefix("s3://"), cache_type="none")

    def open_for_push(self, *, public: bool) -> bool:
        if public:
            raise SynprobeError("--public is for the Hub; on S3 the bucket's policy decides")
        bucket = self._base.partition("/")[0]
        if not self._system.exists(bucket):
            self._system.mkdir(bucket)
        with suppress(OSError):  # reading the ACL takes a right of its own
            grants = self._system.call_s3("get_bucket_acl", Bucket=bucket)["Grants"]
            if any("/global/" in grant["Grantee"].get("URI", "") for grant in grants):
                return True
        # Policies and their support vary by server, so ask the way a stranger would.
        trial = self._address("visibility-check")
        self._system.pipe_file(trial, b"")
        try:
            stranger = fsspec.filesystem("s3", anon=True, skip_instance_cache=True)
            stranger.call_s3("get_object", Bucket=bucket, Key=trial.partition("/")[2])
        except PermissionError:
            return False
        finally:
            self._system.rm_file(trial)
        return True

    def upload(self, root: Path, names: Sequence[str], advance: Callable[[int], Any]) -> None:
        there = self._system.find(self._base, detail=True)
        for name in names:
            tag = there.get(self._address(name), {}).get("ETag", "").strip('"')
            if not tag or tag != _md5(root / name):
                _retrying(self._system.put_file)(str(root / name), self._address(name))
            advance((root / name).stat().st_size)

    def files(self) -> list[str]:
        return [key.removeprefix(f"{self._base}/") for key in self._system.find(self._base)]

    def write(self, name: str, content: bytes) -> None:
        _retrying(self._system.pipe_file)(self._address(name), content)


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


class _Hub(Remote):
    """huggingface_hub retries, resumes and skips unchanged files by itself."""

    limits = Limits(files=100_000, entries=10_000)

    def __init__(self, repository: str, revision: str | None, file: str) -> None:
        self._api = huggingface_hub.HfApi()
        self._where: dict[str, Any] = {"repo_id": repository, "repo_type": "dataset"}
        self._revision = revision
        self._file = file

    @cached_property
    def _at_commit(self) -> dict[str, Any]:
        """All reads are of one commit, so a push in the meantime cannot mix two caches."""
        commit = self._api.repo_info(revision=self._revision, **self._where).sha
        notice(f"Reading hf://datasets/{self._where['repo_id']}@{commit}.")
        return self._where | {"revision": commit}

    def fetch(self, name: str, folder: Path, limit: int | None) -> Path:
        try:
            file, download = name or self._file, self._api.hf_hub_download
            return Path(download(filename=file, local_dir=folder, **self._at_commit))
        except hub_errors.RemoteEntryNotFoundError:
            raise FileNotFoundError(name) from None

    def open_for_push(self, *, public: bool) -> bool:
        if self._revision or self._file:
            raise SynprobeError("a push takes a repository alone, with no revision or file")
        self._api.create_repo(private=not public, exist_ok=True, **self._where)
        # `private` is ignored for a repository that exists, so ask.
        return self._api.repo_info(**self._where).private is not True

    def upload(self, root: Path, names: Sequence[str], advance: Callable[[int], Any]) -> None:
        patterns = sorted({re.sub(r"/c/\d+/0$", "/c/*/0", name) for name in names})
        self._api.upload_folder(folder_path=root, allow_patterns=patterns, **self._where)
        advance(sum((root / name).stat().st_size for name in names))

    def files(self) -> list[str]:
        return self._api.list_repo_files(**self._at_commit)

    def write(self, name: str, content: bytes) -> None:
        self._api.upload_file(path_or_fileobj=content, path_in_repo=name, **self._where)


def open_remote(address: str) -> Remote:
    scheme = urlsplit(address).scheme
    if scheme in ("http", "https"):
        return _Http(address)
    if scheme == "s3":
        return _S3(address)
    hub = re.fullmatch(
        r"(?:hf://(?:datasets/)?)?(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?(?:/(.+\.(?:zip|h5)))?",
        address,
    )
    if hub is None:
        raise SynprobeError(
            f"cannot read the address {address!r}; write hf://datasets/OWNER/NAME[@REVISION], "
            "s3://BUCKET/FOLDER or https://HOST/FOLDER"
        )
    return _Hub(hub[1], hub[2], hub[3] or "")


def shown(text: str) -> str:
    """Without the passwords and signatures that an address can hold."""
    return re.sub(r"(?<=://)[^/@\s]*@|\?[^\s)']*", "", text)
