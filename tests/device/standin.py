"""A stand-in for a GPU, made of the CPU: real values under a device type of its own.

Like CUDA it refuses to mix its tensors with the host's, and like MPS it has no float64. It
counts what a real device would pay for: waits of the host, uploads, and bytes held. It says
nothing of speed, and enters no branch that asks for CUDA by name.

A backend cannot be taken back, so this is a pytest plugin for a process of its own:

    pytest -p tests.device.standin tests/device/test_on_device.py
"""

import sys
import weakref
from collections import Counter
from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from synprobe import hardware

aten = torch.ops.aten


class _Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


_setup_privateuseone_for_python_backend("standin", _Backend())
DEVICE = torch.device("standin", 0)

# The host cannot go on without these operations' values, or the size of their results.
_WAITING = {
    *(aten._local_scalar_dense, aten.equal, aten.allclose, aten.nonzero, aten.masked_select),
    *(aten.bincount, aten._unique2, aten.unique_consecutive, aten.unique_dim),
}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Meter:
    """Waits and uploads, by the line of synprobe that caused them; and bytes on the device."""

    def __init__(self):
        self._storages = {}
        self.held = 0
        self.reset()

    def reset(self):
        """Returns the bytes that are held now."""
        self.waits, self.uploads, self.peak = Counter(), Counter(), self.held
        return self.held

    def wait(self):
        self.waits[_caller()] += 1

    def upload(self, non_blocking):
        self.uploads[_caller()] += 1
        if not non_blocking:
            self.wait()

    def hold(self, storage):
        if id(storage) not in self._storages:
            self._storages[id(storage)] = storage.nbytes()
            self.held += storage.nbytes()
            self.peak = max(self.peak, self.held)
            weakref.finalize(storage, self._release, id(storage))

    def _release(self, key):
        self.held -= self._storages.pop(key)


def _caller():
    frame = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("synprobe.") and frame.f_code.co_name != "upload":
            return f"{module}:{frame.f_lineno}"
        frame = frame.f_back
    return "elsewhere"


METER = Meter()


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("the device has no float64")
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), None, values.dtype,
            device=DEVICE,
        )  # fmt: skip
        tensor.contents = values
        METER.hold(values.untyped_storage())
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _execute(operation, *args, **(kwargs or {}))

    def __repr__(self):
        return f"{self.contents} on the stand-in"

    def __deepcopy__(self, memo):
        twin = DeviceTensor(self.contents.clone())
        if isinstance(self, torch.nn.Parameter):
            twin = torch.nn.Parameter(twin, self.requires_grad)
        return memo.setdefault(id(self), twin)

    def tolist(self):
        return self.cpu().tolist()

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.contents = other.contents


def _execute(operation, *args, **kwargs):
    family = operation.overloadpacket
    if family is aten.copy_:
        return _copy(args[1], args[0], *args[2:], **kwargs)
    if family is aten.histc and not args[0].is_floating_point():  # which CUDA allows
        return operation(args[0].float(), *args[1:], **kwargs).to(args[0].dtype)
    # In inference mode, composite operations arrive whole, and might hide a wait.
    if (whole := operation.decompose(*args, **kwargs)) is not NotImplemented:
        return whole
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    _check(operation, args, kwargs, tensors)
    leaving = (kwargs.get("device") or DEVICE).type == "cpu"
    if leaving and family is aten._to_copy:
        METER.wait()
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    args, kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.contents, (args, kwargs))
    outcome = operation(*args, **kwargs)
    if leaving:
        return outcome

    def on_device(values):
        for tensor in tensors if operation._schema.is_mutable else ():
            if getattr(tensor, "contents", None) is values:
                if (tensor.shape, tensor.stride()) != (values.shape, values.stride()):
                    _follow(tensor)
                return tensor
        inference = tensors[0].is_inference() if operation.is_view else values.is_inference()
        with torch.inference_mode(inference):
            return DeviceTensor(values)

    return tree_map_only(torch.Tensor, on_device, outcome)


def _follow(tensor):
    """After an operation that reshaped the contents in place."""
    torch.Tensor.data.__set__(tensor, DeviceTensor(tensor.contents))


def _check(operation, args, kwargs, tensors):
    family = operation.overloadpacket
    strangers = [t for t in tensors if not isinstance(t, DeviceTensor) and t.dim()]
    if family in _INDEXING and isinstance(args[0], DeviceTensor):
        for index in filter(torch.is_tensor, args[1]):
            if index.dtype == torch.bool:
                METER.wait()
            elif not isinstance(index, DeviceTensor):
                METER.upload(non_blocking=False)
        strangers = [t for t in strangers if not any(t is index for index in args[1])]
    if strangers:
        raise RuntimeError(f"{operation} got tensors on the host and on the device")
    unknown_size = operation is aten.repeat_interleave.Tensor and not kwargs.get("output_size")
    if family in _WAITING or unknown_size:
        METER.wait()


def _copy(source, target, non_blocking=False):
    if not isinstance(target, DeviceTensor):
        METER.wait()
    elif not isinstance(source, DeviceTensor) and source.dim():
        METER.upload(non_blocking)
    getattr(target, "contents", target).copy_(getattr(source, "contents", source))
    return target


class _Crossing(torch.autograd.Function):
    """To the other side, uncounted."""

    @staticmethod
    def forward(context, tensor):
        if isinstance(tensor, DeviceTensor):
            return tensor.contents.detach()
        return DeviceTensor(tensor.detach())

    @staticmethod
    def backward(context, gradient):
        return _Crossing.forward(context, gradient)


def _on_the_host(operation, *args, **kwargs):
    args, kwargs = tree_map_only(DeviceTensor, _Crossing.apply, (args, kwargs))
    return tree_map_only(torch.Tensor, _Crossing.apply, operation(*args, **kwargs))


def _autocast(operation, *args, **kwargs):
    def reduced(tensor):
        return tensor.bfloat16() if tensor.is_floating_point() else tensor

    with torch.autocast(DEVICE.type, enabled=False):
        args, kwargs = tree_map_only(DeviceTensor, reduced, (args, kwargs))
        return operation(*args, **kwargs)


_KERNELS, _DEFAULTS = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
_KERNELS.impl("_copy_from", _copy, "PrivateUse1")
for _maker in (aten.empty.memory_format, aten.empty_strided.default):
    _KERNELS.impl(_maker, partial(_execute, _maker), "PrivateUse1")
for _maker in (aten.arange.default, aten.arange.start, aten.arange.start_step):
    _KERNELS.impl(_maker, partial(_execute, _maker), "PrivateUse1")
# torch expects a device to bring these kernels itself.
for _whole in (aten.lstm.input, aten.convolution.default):
    _KERNELS.impl(_whole, partial(_on_the_host, _whole), "AutogradPrivateUse1")
_DEFAULTS.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
for _name in ("linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "scaled_dot_product_attention"):
    _KERNELS.impl(_name, partial(_autocast, getattr(aten, _name).default), "AutocastPrivateUse1")


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls, "cpu")


torch.Generator = _Generator
_real_device = hardware._device
hardware._device = lambda name: _real_device(name) if name == "cpu" else DEVICE
