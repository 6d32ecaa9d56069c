"""Places that a cache is pushed to and pulled from: the Hugging Face Hub, S3 and HTTP."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec
import huggingface_hub
from huggingface_hub import errors as hub_errors
from tenacity import retry, retry_if_not_exception_type, stop_after_attempt, wait_exponential

from synprobe.errors import CacheError, SynprobeError
from synprobe.store.files import replacing

_retrying = retry(
    retry=retry_if_not_exception_type(
        (FileNotFoundError, PermissionError, SynprobeError, KeyboardInterrupt)
    ),
    stop=stop_after_attempt(5),
    wait=wait_exponential(multiplier=0.25),
    reraise=True,
)


class Remote(ABC):
    """A folder of files, or with the name "" one file."""

    @abstractmethod
    def fetch(self, name: str, folder: Path, limit: int | None) -> Path:
        """Download to `folder / name`. Raises FileNotFoundError if there is no such file."""

    def open_for_push(self, *, public: bool) -> bool:
        """Create the place if need be, and say whether everyone can read it."""
        raise SynprobeError("HTTP is for pulling only; push to s3://... or hf://datasets/...")

    def upload(self, root: Path, names: Sequence[str], advance: Callable[[int], Any]) -> None:
        """Send these files of the folder `root`, except those that are there already."""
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
        system = fsspec.filesystem("http", client_kwargs={"trust_env": True})
        # A plain stream needs no range requests. A size saves asking for it, a request that
        # would report any failure as a missing file.
        super().__init__(system, url, block_size=0, size=2**62)


class _S3(_FileSystem):
    def __init__(self, url: str) -> None:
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

    def write(self, name: str, content: bytes) -> None:
        _retrying(self._system.pipe_file)(self._address(name), content)


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


class _Hub(Remote):
    """huggingface_hub retries, resumes and skips unchanged files by itself."""

    def __init__(self, repository: str, file: str) -> None:
        self._api = huggingface_hub.HfApi()
        self._where: dict[str, Any] = {"repo_id": repository, "repo_type": "dataset"}
        self._file = file

    def fetch(self, name: str, folder: Path, limit: int | None) -> Path:
        try:
            file = name or self._file
            return Path(self._api.hf_hub_download(filename=file, local_dir=folder, **self._where))
        except hub_errors.RemoteEntryNotFoundError:
            raise FileNotFoundError(name) from None

    def open_for_push(self, *, public: bool) -> bool:
        self._api.create_repo(private=not public, exist_ok=True, **self._where)
        # `private` is ignored for a repository that exists, so ask.
        return self._api.repo_info(**self._where).private is not True

    def upload(self, root: Path, names: Sequence[str], advance: Callable[[int], Any]) -> None:
        patterns = sorted({re.sub(r"/c/\d+/0$", "/c/*/0", name) for name in names})
        self._api.upload_folder(folder_path=root, allow_patterns=patterns, **self._where)
        advance(sum((root / name).stat().st_size for name in names))

    def write(self, name: str, content: bytes) -> None:
        self._api.upload_file(path_or_fileobj=content, path_in_repo=name, **self._where)


def open_remote(address: str) -> Remote:
    scheme = urlsplit(address).scheme
    if scheme in ("http", "https"):
        return _Http(address)
    if scheme == "s3":
        return _S3(address)
    hub = re.fullmatch(
        r"(?:hf://(?:datasets/)?)?(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.(?:zip|h5)))?", address
    )
    if hub is None:
        raise SynprobeError(
            f"cannot read the address {address!r}; write hf://datasets/OWNER/NAME, "
            "s3://BUCKET/FOLDER or https://HOST/FOLDER"
        )
    return _Hub(hub[1], hub[2] or "")
