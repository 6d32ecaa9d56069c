"""A checkpoint's weights, read one at a time.

transformers renames, stacks and splits stored tensors as it loads them. So it is handed empty
tensors that note what is done to them, and each weight's steps are replayed when it is needed.
"""

import copy
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import recursively_apply
from safetensors import SafetensorError, safe_open
from torch import Tensor

from synprobe.errors import ModelError
from synprobe.extract.skeletons import Weights, has_decoder, tensors_in

_MAPPED_BYTES = 2**25  # a file's pages count as the process's for as long as they stay mapped
_UNQUANTISED = {"F64", "F32", "F16", "BF16", "float64", "float32", "float16", "bfloat16"}
_SAME_VALUES = {"to", "float", "detach", "contiguous", "clone", "requires_grad_"}


class _File:
    """A safetensors file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def contents(self) -> Iterator[tuple[str, Sequence[int], str]]:
        """Each tensor's key, shape and type."""
        with safe_open(self.path, framework="pt") as file:
            for key in file.keys():  # noqa: SIM118 (it is no mapping)
                stored = file.get_slice(key)
                yield key, stored.get_shape(), stored.get_dtype()

    def read(self, key: str, rows: slice | None) -> Tensor:
        with safe_open(self.path, framework="pt") as file:
            tensor: Tensor = file.get_tensor(key) if rows is None else file.get_slice(key)[rows]
            return tensor


class _PickledFile(_File):
    """One that `torch.save` wrote. Before torch 1.6 its format could be read only whole."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._can_map = zipfile.is_zipfile(path)
        self._tensors: dict[str, Tensor] = {}
        self._touched = 0

    def contents(self) -> Iterator[tuple[str, Sequence[int], str]]:
        for key, tensor in self._opened().items():
            yield key, tensor.shape, str(tensor.dtype).removeprefix("torch.")

    def read(self, key: str, rows: slice | None) -> Tensor:
        tensor = self._opened()[key][... if rows is None else rows]
        self._touched += tensor.nbytes
        if self._can_map and self._touched > _MAPPED_BYTES:
            self._tensors, self._touched = {}, 0
        return tensor

    def _opened(self) -> dict[str, Tensor]:
        if not self._tensors:
            self._tensors = torch.load(self.path, "cpu", weights_only=True, mmap=self._can_map)
        return self._tensors


def _file_at(path: Path) -> _File:
    return _File(path) if path.suffix == ".safetensors" else _PickledFile(path)


@dataclass(frozen=True)
class _Stored:
    file: _File
    key: str

    def __call__(self, rows: slice | None = None) -> Tensor:
        return self.file.read(self.key, rows)


class _Deferred(Tensor):
    """An empty tensor that knows how to make its values, in the type that they are stored in."""

    make: Callable[[], Tensor]
    stored_type: str

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        if name.endswith("_") and not name.endswith("__") and name not in _SAME_VALUES:
            changed = args[0] if args else kwargs["tensor"]
            changed.make = partial(_unreadable, name)  # which is no matter unless it is a weight
            return changed
        result = super().__torch_function__(func, types, args, kwargs)  # type: ignore[no-untyped-call]
        keeps_values = name in _SAME_VALUES or (name == "__getitem__" and args[1] is ...)
        sources = [t for t in tensors_in((args, kwargs)) if isinstance(t, _Deferred)]
        is_several = isinstance(result, tuple | list)
        for index, part in enumerate(result if is_several else [result]):
            if _is_deferred(part) and not hasattr(part, "make"):
                part.stored_type = sources[0].stored_type
                replay = partial(_replay, func, args, kwargs, index if is_several else None)
                part.make = sources[0].make if keeps_values else replay
        return result


def _unreadable(operation: str) -> Tensor:
    raise ModelError(f"this model changes its weights by {operation} as they load")


def _is_deferred(value: object) -> bool:
    return isinstance(value, _Deferred)


def _replay(func: Any, args: Any, kwargs: Any, index: int | None) -> Tensor:
    args, kwargs = recursively_apply(lambda t: t.make(), (args, kwargs), test_type=_is_deferred)
    result = func(*args, **kwargs)
    tensor: Tensor = result if index is None else result[index]
    return tensor


class CheckpointWeights(Weights):
    def __init__(self, paths: Sequence[Path], skeleton: Any, model_name: str) -> None:
        model, report = type(skeleton).from_pretrained(
            None,
            config=copy.deepcopy(skeleton.config),
            state_dict=dict(_deferred_contents(paths)),
            dtype=torch.float32,
            device_map={"": "meta"},
            use_kernels=False,  # on CUDA they would be fetched from the Hub, and run
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # so that they are reported, and refused below
        )
        unloaded = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
        # No hidden state depends on the pooler, nor an encoder's on its decoder.
        if has_decoder(model):
            unloaded = [key for key in unloaded if not key.startswith("decoder.")]
        if used := sorted(key for key in unloaded if "pooler" not in key):
            raise ModelError(
                f"the checkpoint of {model_name} has no fitting values for {len(used)} of the "
                f"model's weights, such as {used[0]}; its frozen states would be partly random"
            )
        self._tensors = model.state_dict(keep_vars=True)
        for name, tensor in model.named_parameters():
            kind = getattr(tensor, "stored_type", "F32")
            if tensor.is_floating_point() and kind not in _UNQUANTISED:
                raise ModelError(
                    f"{model_name} is quantised ({name} is stored as {kind}), which synprobe "
                    "does not run; give the original checkpoint"
                )
        self._unused = set(unloaded)

    def read(self, name: str) -> Tensor:
        tensor = self._tensors[name]
        if name in self._unused:
            return torch.zeros(tensor.shape)
        values: Tensor = tensor.make()
        return values

    def rows(self, name: str, ids: Tensor) -> Tensor:
        table = self._tensors[name]
        if not isinstance(table.make, _Stored):
            return super().rows(name, ids)
        step = max(_MAPPED_BYTES // (4 * table.shape[1]), 1)
        slabs = []
        for start in ((ids // step).unique() * step).tolist():
            stop = min(start + step, table.shape[0])
            slabs.append(table.make(slice(start, stop))[ids[(ids >= start) & (ids < stop)] - start])
        return torch.cat(slabs)


def _deferred_contents(paths: Sequence[Path]) -> Iterator[tuple[str, Tensor]]:
    for path in paths:
        file = _file_at(path)
        try:
            contents = list(file.contents())
        except SafetensorError as error:
            raise ModelError(f"{path} is damaged ({error}); fetch or save it again") from None
        for key, shape, kind in contents:
            tensor = torch.empty(shape, device="meta").as_subclass(_Deferred)
            tensor.make, tensor.stored_type = _Stored(file, key), kind
            yield key, tensor


def read_whole(path: Path) -> dict[str, Tensor]:
    """All the tensors of a small file."""
    file = _file_at(path)
    return {key: file.read(key, None).clone() for key, *_ in list(file.contents())}
