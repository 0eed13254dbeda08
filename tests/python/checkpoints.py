"""What the tests of headrace.safetensors share."""

import json
import math
import struct

import pytest

from support import random_bytes

torch = pytest.importorskip("torch")
reference = pytest.importorskip("safetensors.torch")

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU to use")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])

DTYPES = [
    getattr(torch, name)
    for name in """bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32
        float64 complex64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
        float4_e2m1fn_x2""".split()  # noqa: SIM905
]


def random_tensor(shape, dtype=torch.float32, seed=0):
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return torch.empty(shape, dtype=dtype)
    noise = torch.frombuffer(bytearray(random_bytes(size, seed)), dtype=torch.uint8)
    return (noise % 2 if dtype == torch.bool else noise).view(dtype).reshape(shape)


def every_kind():
    shapes = [(), (0,), (3, 0, 2), (7,), (5, 3, 2), (301, 203)]
    return {
        f"{dtype} {shape} слой/层\N{WAVING HAND SIGN}": random_tensor(shape, dtype, seed)
        for dtype in DTYPES
        for seed, shape in enumerate(shapes)
        # The reference library cannot save that one.
        if shape or dtype != torch.float4_e2m1fn_x2
    }


def bits(tensor):
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().reshape(-1)
    return flat.view(torch.uint8).cpu().numpy().tobytes() if flat.numel() else b""


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        same_bits = bits(actual[name]) == bits(tensor)
        assert same_bits, name


def write_raw(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.unlink(missing_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
