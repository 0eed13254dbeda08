"""`await batch`. An event loop watches one descriptor, however many batches it waits for."""

import asyncio
import itertools
import weakref

from headrace._core import Batch, Mailbox


class _Watcher:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._mailbox = Mailbox()
        self._tokens = itertools.count()
        self._waiting: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self._mailbox.fileno(), self._deliver)

    async def until_done(self, batch: Batch) -> None:
        token = next(self._tokens)
        self._mailbox.watch(batch, token)
        self._waiting[token] = self._loop.create_future()
        try:
            await self._waiting[token]
        finally:
            del self._waiting[token]

    def _deliver(self) -> None:
        for token in self._mailbox.take():
            future = self._waiting.get(token)
            if future is not None and not future.done():
                future.set_result(None)


# By the id of the loop, which holds its watcher through the reader until it is closed.
_watchers: "weakref.WeakValueDictionary[int, _Watcher]" = weakref.WeakValueDictionary()


async def wait(batch: Batch) -> None:
    if not batch.done():
        loop = asyncio.get_running_loop()
        watcher = _watchers.get(id(loop)) or _watchers.setdefault(id(loop), _Watcher(loop))
        await watcher.until_done(batch)
    batch.wait()
