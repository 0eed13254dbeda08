import asyncio
import gc
import os
import selectors

import pytest

from support import SIZE, fails


class CountingSelector(selectors.DefaultSelector):
    turns = 0

    def select(self, timeout=None):
        self.turns += 1
        return super().select(timeout)


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def test_await_lets_the_loop_sleep_until_the_end(cached, stalled, data):
    async def main():
        asyncio.get_running_loop().call_later(0.5, stalled.resume)
        assert await cached.read(stalled.buffer) is None

    selector = CountingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.run_until_complete(main())
    loop.close()
    assert selector.turns < 10
    assert stalled.buffer[:] == data


def test_thousands_of_awaits_take_no_descriptor_each(engine, path, cached, stalled, data):
    direct = engine.open(path, cache="bypass")
    buffers = [bytearray(2048) for _ in range(2000)]

    async def wait_for(batch):
        await batch

    async def main():
        slow = cached.read(stalled.buffer)
        before = descriptors()
        waiters = asyncio.gather(*(wait_for(slow) for _ in range(2000)))
        await asyncio.sleep(0.01)
        assert descriptors() <= before + 1
        stalled.resume()
        await waiters
        await asyncio.gather(*(direct.read(each, i * 2048) for i, each in enumerate(buffers)))

    asyncio.run(main())
    assert b"".join(buffers) == data[: 2000 * 2048]


def test_await_raises_an_io_failure(disk, path):
    async def main():
        await disk.read(bytearray(SIZE))

    os.truncate(path, 0)
    with fails("out_of_range"):
        asyncio.run(main())


def test_a_cancelled_await_leaves_the_batch_for_another_loop(cached, stalled, data):
    batch = cached.read(stalled.buffer)

    async def give_up():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(batch, 0.01)

    async def finish():
        await give_up()
        asyncio.get_running_loop().call_later(0.01, stalled.resume)
        await batch

    gc.collect()
    before = descriptors()
    asyncio.run(give_up())
    asyncio.run(finish())
    gc.collect()
    assert stalled.buffer[:] == data
    assert descriptors() < before
