"""`Batch.on_done`. Callbacks run on a Python thread, so that no engine thread needs the GIL."""

import itertools
import os
import select
import sys
import threading
from collections.abc import Callable

from headrace._core import Batch, Mailbox


class _Notifier:
    """Its thread lives while a callback is due, and is no daemon, so exit waits for them all."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._tokens = itertools.count()
        self._due: dict[int, tuple[Batch, Callable[[Batch], object]]] = {}
        self._mailbox: Mailbox | None = None

    def add(self, batch: Batch, callback: Callable[[Batch], object]) -> None:
        with self._lock:
            mailbox = self._mailbox or Mailbox()
            token = next(self._tokens)
            mailbox.watch(batch, token)
            if self._mailbox is None:
                threading.Thread(
                    target=self._run, args=(mailbox,), name="headrace-callbacks", daemon=False
                ).start()
                self._mailbox = mailbox
            self._due[token] = batch, callback

    def _run(self, mailbox: Mailbox) -> None:
        poller = select.poll()
        poller.register(mailbox, select.POLLIN)
        while True:
            with self._lock:
                if not self._due:
                    self._mailbox = None
                    return
            poller.poll()
            for token in mailbox.take():
                self._call(token)

    def _call(self, token: int) -> None:
        with self._lock:
            batch, callback = self._due.pop(token)
        batch.done()  # Lets go of its buffers.
        try:
            callback(batch)
        except BaseException:
            threading.excepthook(
                threading.ExceptHookArgs((*sys.exc_info(), threading.current_thread()))
            )


_notifier = _Notifier()
os.register_at_fork(after_in_child=_notifier.reset)
call_when_done = _notifier.add
