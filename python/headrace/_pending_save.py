import threading
from collections.abc import Callable, Generator
from typing import Any

from headrace._errors import TimedOut


class PendingSave:
    """A save that goes on in the background. A failure is also logged, in case nobody waits."""

    __module__ = "headrace.safetensors"

    def __init__(self, save: Callable[[], None], name: str) -> None:
        # Not at the top, as it would double the time that importing headrace takes.
        from concurrent.futures import Future

        self._name = name
        self._outcome: Future[None] = Future()
        self._outcome.set_running_or_notify_cancel()
        # Python joins a thread that is no daemon before it exits.
        threading.Thread(target=self._run, args=(save,), name="headrace-save", daemon=False).start()

    def done(self) -> bool:
        """Whether it has ended, well or badly."""
        return self._outcome.done()

    def wait(self, timeout: float | None = None) -> None:
        """Blocks until the checkpoint is durable, or raises why it is not.

        After `timeout` seconds it raises TimedOut, and the save goes on.
        """
        from concurrent.futures import wait

        if wait([self._outcome], timeout).not_done:
            raise TimedOut("timed_out", f"{self._name}: still being saved after {timeout} s")
        self._outcome.result()

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        return asyncio.wrap_future(self._outcome).__await__()

    def _run(self, save: Callable[[], None]) -> None:
        try:
            save()
        except Exception as error:
            import logging

            logging.getLogger("headrace").error("a background save failed: %s", error)
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(None)
