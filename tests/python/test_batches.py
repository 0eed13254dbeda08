import os
import queue
import select
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import headrace
from headrace import Read, Write
from support import PATIENCE, SIZE, fails


def test_one_batch_spans_segments_and_directions(engine, disk, data, tmp_path):
    other = engine.open(tmp_path / "other", "w", size=8192)
    back = bytearray(1000)
    requests = [Read(disk, back, offset=7), Write(other, b"abc", offset=4096, checksum=True)]
    batch = engine.submit(iter(requests), priority="high", deadline=PATIENCE)
    read, written = batch.results()
    assert (batch.size, read.ok, read.bytes, read.error, read.crc32c) == (2, True, 1000, None, None)
    assert (written.bytes, written.crc32c) == (3, headrace.crc32c(b"abc"))
    assert back == data[7:1007]
    assert (tmp_path / "other").read_bytes() == bytes(4096) + b"abc" + bytes(4093)


def test_a_checksum_and_the_buffering_are_reported(cached, data):
    result = cached.read(bytearray(SIZE), checksum=True, priority="low").result(0)
    assert (result.crc32c, result.buffering) == (headrace.crc32c(data), "requested")


def test_one_wrong_request_starts_none(engine, disk, path, data):
    good = bytearray(b"changed")
    with headrace.Engine() as other:
        for wrong, code, why in [
            (Read(disk, bytearray(1), SIZE), "out_of_range", "request 1"),
            (Read(disk, b"x", 100), "invalid_argument", "request 1"),
            (Read(disk, bytearray(1), -1), "invalid_argument", "negative"),
            (Read(None, bytearray(1)), "invalid_argument", "Engine.open"),
            (Read(other.open(path), bytearray(1), 100), "invalid_argument", "another engine"),
            ((disk, b"x"), "invalid_argument", "Read or Write"),
        ]:
            with fails(code, why):
                engine.submit([Write(disk, good), wrong])
    good.clear()
    engine.close()
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    "options",
    [{"priority": "urgent"}, {"deadline": "1s"}, {"deadline": float("nan")}, {"stream": "mine"}],
)
def test_a_bad_option_is_refused(disk, options):
    with fails("invalid_argument", *options):
        disk.read(bytearray(1), **options)


def test_an_io_failure_is_raised_by_wait_and_listed_by_results(engine, disk, path, data):
    os.truncate(path, 8192)
    kept, lost = bytearray(4096), bytearray(4096)
    batch = engine.submit([Read(disk, kept), Read(disk, lost, 1 << 20)])
    for _ in range(2):
        with fails("out_of_range", path.name, "shrunk"):
            batch.wait()
    good, bad = batch.results()
    assert good.ok and kept == data[:4096]
    assert (bad.ok, bad.bytes, bad.error.code) == (False, 0, "out_of_range")
    with fails("out_of_range", "no request 2"):
        batch.result(2)


@pytest.mark.parametrize("options", [{}, {"stream": 0}])
def test_a_wait_that_times_out_leaves_the_batch_going(cached, stalled, data, options):
    batch = cached.read(stalled.buffer)
    for timeout in (0, -1, 0.07):
        with pytest.raises(TimeoutError) as caught:
            batch.wait(timeout=timeout, **options)
        assert isinstance(caught.value, headrace.Error) and caught.value.code == "timed_out"
    assert not batch.done()
    stalled.resume()
    batch.wait(float("inf"), **options)
    assert batch.done() and stalled.buffer[:] == data


def test_a_deadline_that_has_passed_sends_nothing(disk, path, data):
    with pytest.raises(TimeoutError, match="deadline"):
        disk.write(bytes(SIZE), deadline=0).wait()
    assert path.read_bytes() == data


def test_cancel_fails_what_has_not_been_sent(path, stalled):
    with headrace.Engine(threads=1) as engine:
        disk = engine.open(path, cache="use")
        ahead = disk.read(stalled.buffer)
        untouched = bytearray(SIZE)
        batch = disk.read(untouched, priority="low")
        batch.cancel()
        stalled.resume()
        with fails("canceled"):
            batch.wait()
        ahead.wait()
    assert untouched == bytes(SIZE)


@pytest.mark.parametrize("call", ["wait", "results", "flush", "close"])
def test_other_threads_run_while_one_blocks(cached, stalled, path, call):
    batch = cached.write(stalled.buffer)
    threading.Timer(0.05, stalled.resume).start()
    getattr(batch if hasattr(batch, call) else cached, call)()
    assert batch.done() and path.read_bytes() == bytes(SIZE)


def test_threads_share_a_segment_and_a_batch(disk, data):
    whole = bytearray(SIZE)
    shared = disk.read(whole)

    def read(index):
        size = 1 << index % 20
        back = bytearray(size)
        disk.read(back, index).wait()
        shared.wait()
        return back == data[index : index + size]

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(read, range(1000)))
    assert whole == data


def test_select_sees_the_end(cached, stalled):
    batch = cached.read(stalled.buffer)
    assert select.select([batch], [], [], 0.01)[0] == []
    stalled.resume()
    assert select.select([batch], [], [], PATIENCE)[0] == [batch]


def test_callbacks_run_at_the_end_and_survive_one_that_raises(cached, stalled, data, monkeypatch):
    seen = queue.Queue()
    monkeypatch.setattr(threading, "excepthook", lambda raised: seen.put(raised.exc_type))
    batch = cached.read(stalled.buffer)
    batch.on_done(lambda _: 1 / 0)
    batch.on_done(lambda ended: ended.on_done(seen.put))
    assert seen.empty()
    stalled.resume()
    assert [seen.get(timeout=PATIENCE) for _ in range(2)] == [ZeroDivisionError, batch]
    assert stalled.buffer[:] == data
