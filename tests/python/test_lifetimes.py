import gc
import os
import sys
import weakref

import numpy as np
import pytest

import headrace
from support import SIZE, eventually, fails


def resources():
    return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))


def test_a_buffer_cannot_be_resized_in_flight_but_can_after(engine, cached, stalled, data):
    growing, array = bytearray(100), np.zeros(100, np.uint8)
    batch = engine.submit(
        [headrace.Read(cached, each) for each in (stalled.buffer, growing, array)]
    )
    for change in (growing.clear, stalled.buffer.close):
        with pytest.raises(BufferError):
            change()
    with pytest.raises(ValueError, match="resize"):
        array.resize(1 << 20)
    stalled.resume()
    batch.wait()
    assert growing == array.tobytes() == data[:100]
    growing.clear()
    stalled.buffer.close()


def test_a_tensors_memory_is_held_when_its_data_is_replaced(torch, cached, stalled):
    array = np.frombuffer(stalled.buffer, np.uint8)
    tensor, memory = torch.from_numpy(array), weakref.ref(array)
    batch = cached.read(tensor)
    tensor.data = torch.zeros(1, dtype=torch.uint8)
    del array, tensor
    assert memory() is not None
    stalled.resume()
    batch.wait()
    assert memory() is None


def test_a_dropped_batch_goes_on_and_then_lets_go_of_everything(path, stalled):
    before = resources()
    array = np.frombuffer(stalled.buffer, np.uint8)
    memory = weakref.ref(array)
    headrace.Engine().open(path, "r+", cache="use").write(array)
    del array
    gc.collect()
    assert memory() is not None
    stalled.resume()
    eventually(lambda: memory() is None and resources() <= (before[0] - 1, before[1]))
    assert path.read_bytes() == bytes(SIZE)


def test_flush_covers_dropped_writes(disk, path):
    for page in range(SIZE // 4096):
        disk.write(bytes([page % 251]) * 4096, page * 4096)
    disk.flush()
    assert path.read_bytes() == b"".join(bytes([page % 251]) * 4096 for page in range(SIZE // 4096))


def test_flush_lets_go_of_the_buffers_that_it_waited_for(disk, path):
    buffer = bytearray(SIZE)
    disk.write(buffer)
    disk.flush()
    buffer.clear()
    assert path.read_bytes() == bytes(SIZE)


def test_close_lets_go_of_the_buffers_of_batches_that_nobody_waited_for(disk, data):
    first, second = bytearray(SIZE), bytearray(SIZE)
    kept = disk.read(first)
    disk.read(second)
    disk.close()
    assert first == second == data
    first.clear()
    second.clear()
    kept.wait()


def test_only_a_failure_that_nobody_heard_of_is_a_warning(disk, path, recwarn):
    os.truncate(path, 0)
    with fails("out_of_range"):
        disk.read(bytearray(SIZE)).wait()
    disk.read(bytearray(SIZE)).results()
    disk.read(bytearray(SIZE)).cancel()
    disk.read(bytearray(SIZE))
    disk.close()
    (warning,) = recwarn.list
    assert warning.category is RuntimeWarning and "shrunk" in str(warning.message)


def test_a_buffer_that_holds_its_batch_is_collected_only_after_the_end(cached, stalled):
    class Slot(np.ndarray):
        pass

    slot = np.frombuffer(stalled.buffer, np.uint8).view(Slot)
    slot.batch = cached.read(slot)
    memory = weakref.ref(slot)
    del slot
    gc.collect()
    assert memory() is not None
    stalled.resume()
    eventually(lambda: gc.collect() >= 0 and memory() is None)
    stalled.buffer.close()


def test_transfers_and_refusals_leak_no_reference(engine, disk):
    buffer, offsets = np.zeros(64, np.uint8), np.array([0, 100])
    watched = (buffer, offsets, disk, engine)
    before = [sys.getrefcount(each) for each in watched]
    for _ in range(100):
        disk.readv(buffer, offsets, 32, [0, 32]).wait()
        engine.submit([headrace.Write(disk, buffer)]).results()
        with fails("out_of_range"):
            disk.readv(buffer, offsets, 32, offsets)
        with fails("invalid_argument"):
            disk.read(buffer[::2])
    assert [sys.getrefcount(each) for each in watched] == before


def test_engines_that_are_never_closed_leak_no_descriptor_or_thread(path):
    gc.collect()
    before = resources()
    for _ in range(50):
        headrace.Engine().open(path, cache="bypass").read(bytearray(SIZE)).wait()
    eventually(lambda: all(now <= then for now, then in zip(resources(), before, strict=True)))
