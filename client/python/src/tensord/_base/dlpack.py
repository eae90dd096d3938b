"""DLPack through NumPy, with bfloat16, which NumPy's own DLPack lacks, passed as uint16."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensord._base.dtypes import bfloat16

CPU = (1, 0)
_UINT, _BFLOAT = 1, 4
_IS_COPIED = 1 << 1


class _Tensor(ctypes.Structure):
    """The leading fields of DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    """The leading fields of DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: object) -> _Tensor | _VersionedTensor:
    name = _capsule_name(capsule)
    layout = _VersionedTensor if name == b"dltensor_versioned" else _Tensor
    return layout.from_address(_capsule_pointer(capsule, name))


def _tensor_in(capsule: object) -> Any:
    contents = _contents(capsule)
    return contents.tensor if isinstance(contents, _VersionedTensor) else contents


class _Relabelled:
    """A producer whose bfloat16 tensors claim to be uint16."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.is_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        tensor = _tensor_in(capsule)
        if tensor.type_code == _BFLOAT:
            tensor.type_code, self.is_bfloat16 = _UINT, True
        return capsule


def consume(producer: Any) -> NDArray[Any]:
    """Returns a NumPy array over the memory of an object that has `__dlpack__`."""
    # PyTorch exports neither a tensor that autograd tracks nor one with a lazy sign.
    for method in ("detach", "cpu", "resolve_conj", "resolve_neg"):
        if hasattr(producer, method):
            producer = getattr(producer, method)()
    relabelled = _Relabelled(producer)
    array = np.from_dlpack(relabelled)
    return array.view(bfloat16) if relabelled.is_bfloat16 else array


def produce(copy: NDArray[Any], max_version: tuple[int, int] | None) -> Any:
    """Returns a capsule that owns an array which was copied for it, and says so if it can."""
    is_bfloat16 = copy.dtype == bfloat16
    # NumPy would set the flag only with `copy=True`, by copying again.
    capsule = (copy.view(np.uint16) if is_bfloat16 else copy).__dlpack__(max_version=max_version)
    if isinstance(contents := _contents(capsule), _VersionedTensor):
        contents.flags |= _IS_COPIED
    if is_bfloat16:
        _tensor_in(capsule).type_code = _BFLOAT
    return capsule
