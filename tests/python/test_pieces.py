import array
import sys

import numpy as np
import pytest

from support import SIZE, fails

OFFSETS, LENGTHS, PLACES = [100, 0, 50], [10, 20, 0], [30, 5, 2]


def expected(data):
    return bytes(5) + data[:20] + bytes(5) + data[100:110]


def misaligned(values):
    return np.frombuffer(b"x" + np.array(values, np.int64).tobytes(), np.int64, offset=1)


SPELLINGS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "array": lambda values: array.array("l", values),
    "NumPy scalars": lambda values: list(np.array(values)),
    "strided": lambda values: np.repeat(values, 2)[::2],
    "reversed": lambda values: np.array(values[::-1])[::-1],
    "misaligned": misaligned,
    "read-only": lambda values: np.broadcast_to(values, 3),
} | {
    dtype: lambda values, dtype=dtype: np.array(values, dtype)
    for dtype in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i8"]
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_pieces_are_any_row_of_integers(disk, data, spelling):
    pool = bytearray(40)
    batch = disk.readv(pool, *map(SPELLINGS[spelling], (OFFSETS, LENGTHS, PLACES)))
    assert [result.bytes for result in batch.results()] == LENGTHS
    assert pool == expected(data)


def test_pieces_may_be_tensors(torch, disk, data):
    pool = torch.zeros(40, dtype=torch.uint8)
    lengths = torch.tensor(LENGTHS, dtype=torch.int32)
    disk.readv(pool, torch.tensor(OFFSETS), lengths, torch.tensor(PLACES)).wait()
    assert pool.numpy().tobytes() == expected(data)


def test_a_small_unsigned_type_is_not_taken_for_negative(disk, data):
    pool = bytearray(1)
    disk.readv(pool, np.array([65535], np.uint16), 1, [0]).wait()
    assert pool == data[65535:65536]


@pytest.mark.parametrize("length", [16, "16 B", np.int32(16), np.array(16)])
def test_one_length_serves_all_pieces(disk, data, length):
    pool = bytearray(48)
    disk.readv(pool, range(64, -1, -32), length, range(0, 48, 16)).wait()
    assert pool == data[64:80] + data[32:48] + data[:16]


@pytest.mark.parametrize("nothing", [[], np.array([]), np.zeros(0, np.int64)])
def test_no_pieces_make_a_batch_that_has_ended(disk, nothing):
    batch = disk.readv(bytearray(8), nothing, 4, nothing)
    assert batch.done() and batch.results() == []


def test_many_pieces_are_shuffled_out_and_back_with_no_python_for_each(disk, path, data):
    count, length = 100_000, 32
    offsets = np.random.default_rng(1).permutation(count) * length
    places = np.arange(count) * length
    rows = np.frombuffer(data, np.uint8, count * length).reshape(count, length)
    pool = np.zeros_like(rows)
    events = []
    sys.setprofile(lambda *event: events.append(event))
    try:
        disk.readv(pool, offsets, length, places).wait()
    finally:
        sys.setprofile(None)
    assert len(events) < 10
    assert np.array_equal(pool, rows[offsets // length])
    disk.writev(pool, places, length, places).wait()
    assert path.read_bytes() == pool.tobytes() + data[count * length :]


@pytest.mark.parametrize(
    ("offsets", "lengths", "places", "code", "why"),
    [
        (np.array([0, -1]), 1, [0, 1], "invalid_argument", "offsets[1] must not be negative"),
        ([0, 8], np.array([1, -1], np.int8), [0, 1], "invalid_argument", "lengths[1] must not"),
        ([0, 8], 1, [0, -1], "invalid_argument", "buffer_offsets[1] must not be negative"),
        ([0, 8], -1, [0, 1], "invalid_argument", "lengths must not be negative"),
        (np.array([0.0, 8.0]), 1, [0, 1], "invalid_argument", "must be integers"),
        (np.array([True, False]), 1, [0, 1], "invalid_argument", "must be integers"),
        ([0, 8.0], 1, [0, 1], "invalid_argument", "offsets[1] must be an integer"),
        ([0, 8], 1.0, [0, 1], "invalid_argument", "lengths must be an integer"),
        (np.zeros((2, 1), int), 1, [0, 1], "invalid_argument", "one dimension"),
        ([0, 8], 1, [0], "invalid_argument", "do not match"),
        ([0, 0], 4, [0, 4], "invalid_argument", "overlap"),
        ([0, 2**64], 1, [0, 1], "out_of_range", "offsets[1] does not fit 64 bits"),
        (np.array([0, 2**64 - 1], np.uint64), 2, [0, 2], "out_of_range", "request 1"),
        ([0, SIZE], 1, [0, 1], "out_of_range", "request 1"),
        ([0, 8], 4, [0, 5], "out_of_range", "does not fit a buffer"),
    ],
)
def test_one_bad_piece_starts_nothing(disk, path, data, offsets, lengths, places, code, why):
    with fails(code, path.name, why):
        disk.writev(bytes(8), offsets, lengths, places)
    disk.close()
    assert path.read_bytes() == data
