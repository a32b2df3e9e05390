"""Calls into Ladybug that Ctrl-C can stop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS_PER_TRY = 0.05


def interruptibly(connection: Any, call: Callable[[], T]) -> T:
    """Python handles a signal only in its main thread, so that one waits while another works."""
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():
        return call()
    result: Future[T] = Future()

    def work() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)

    try:
        threading.Thread(target=work).start()
        return result.result()
    finally:
        # The database must not be closed under a statement. One being planned misses a first try.
        while not result.cancel() and not result.done():
            connection.interrupt()
            wait([result], _SECONDS_PER_TRY)
