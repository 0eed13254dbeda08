"""How PyTorch's and NumPy's types and shapes map to those of the safetensors format."""

import functools
import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from headrace._errors import Error

Shape = tuple[int, ...]
Entry = tuple[str, str, Shape, Any]

# PyTorch, NumPy and ml_dtypes agree on these names, as far as they have the types.
_NAMES = {
    "BOOL": "bool",
    "F4": "float4_e2m1fn_x2",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}


class Allocator(NamedTuple):
    """Makes a load's tensors. The last two are quicker, and serve after the first of a kind."""

    empty: Callable[[str, Shape], Any]
    empty_like: Callable[[Any], Any]
    address: Callable[[Any], int] | None


def allocator(framework: str, device: Any) -> Allocator:
    if framework in ("torch", "pt"):
        torch = _require("torch", "install it, or pass framework='numpy'")
        empty = functools.partial(_torch_empty, torch, _torch_device(torch, device))
        return Allocator(empty, torch.empty_like, torch.Tensor.data_ptr)
    if framework not in ("numpy", "np"):
        raise Error("invalid_argument", f"{framework!r} is no framework: use 'torch' or 'numpy'")
    if str(device) != "cpu":
        raise Error("invalid_argument", f"NumPy has no arrays on {device!r}: use framework='torch'")
    numpy = _require("numpy", "install it")
    return Allocator(functools.partial(_numpy_empty, numpy), numpy.empty_like, None)


def entries(tensors: Mapping[str, Any]) -> list[Entry]:
    """For each tensor: its name, stored type and shape, and an object with its bytes in order."""
    if not isinstance(tensors, Mapping):
        kind = type(tensors).__name__
        raise Error("invalid_argument", f"tensors must map names to tensors, and is a {kind}")
    return [_entry(name, tensor) for name, tensor in tensors.items()]


def _require(module: str, remedy: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error("unsupported", f"cannot import {module} ({error}); {remedy}") from error


def _torch_device(torch: Any, given: Any) -> Any:
    try:
        device = torch.device("cuda", given) if isinstance(given, int) else torch.device(given)
    except (RuntimeError, TypeError) as error:
        raise Error("invalid_argument", f"{given!r} is no device: use 'cpu' or 'cuda:N'") from error
    if device.type not in ("cpu", "cuda"):
        raise Error("unsupported", f"cannot load to {device}: use 'cpu' or 'cuda:N'")
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise Error("unsupported", f"cannot load to {device}: PyTorch sees {count} GPUs")
    return device


def _torch_empty(torch: Any, device: Any, dtype: str, shape: Shape) -> Any:
    if dtype not in _NAMES or not hasattr(torch, _NAMES[dtype]):
        raise Error("unsupported", f"PyTorch {torch.__version__} has no type for {dtype}")
    if dtype == "F4":
        if shape[-1] % 2 != 0:
            raise Error("unsupported", "PyTorch holds F4 in pairs, and its last dimension is odd")
        shape = (*shape[:-1], shape[-1] // 2)
    return torch.empty(shape, dtype=getattr(torch, _NAMES[dtype]), device=device)


def _numpy_empty(numpy: Any, dtype: str, shape: Shape) -> Any:
    if dtype not in _NAMES or dtype == "F4":
        raise Error("unsupported", f"NumPy has no packed type for {dtype}")
    if dtype.startswith(("BF", "F8")):
        ml_dtypes = _require("ml_dtypes", f"NumPy needs it for {dtype}: pip install ml-dtypes")
        return numpy.empty(shape, getattr(ml_dtypes, _NAMES[dtype]))
    return numpy.empty(shape, _NAMES[dtype])


@functools.cache
def _stored_type(dtype: Any) -> str | None:
    return _DTYPES.get(str(getattr(dtype, "name", dtype)).removeprefix("torch."))


def _refusal(name: str, why: str) -> Error:
    return Error("invalid_argument", f"cannot save tensor {name!r}: {why}")


def _entry(name: str, tensor: Any) -> Entry:
    if not hasattr(tensor, "dtype"):
        raise _refusal(name, f"it is a {type(tensor).__name__}, not a tensor or an array")
    dtype = _stored_type(tensor.dtype)
    if dtype is None:
        raise _refusal(name, f"the format has no type for {tensor.dtype}")

    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(tensor, torch.Tensor):
        if tensor.layout is not torch.strided or tensor.is_nested:
            raise _refusal(name, "it is sparse or nested; make it dense")
        if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
            tensor = tensor.detach().contiguous().resolve_conj().resolve_neg()
    elif numpy and isinstance(tensor, (numpy.ndarray, numpy.generic)):
        tensor = numpy.asarray(tensor, tensor.dtype.newbyteorder("<"), order="C")

    shape = tuple(tensor.shape)
    if dtype == "F4":
        shape = (*shape[:-1], 2 * shape[-1]) if shape else (2,)
    return name, dtype, shape, tensor
