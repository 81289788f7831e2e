"""Ctrl-C, SIGTERM and SIGHUP end a command promptly and tidily, whatever a library does."""

import atexit
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from ordrec_cli.system.leftovers import ENDING_SIGNALS, end_by, tidied

SECONDS_TO_TIDY_UP = 1.2
SHOW_CURSOR = "\x1b[?25h"  # a progress bar hides it


@contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """Python sees a signal only between calls, and libraries may swallow or rename the exception.

    So a thread hears the signal too. Ending the process from there is safe, because files are only
    ever renamed into place, and the temporary ones are listed.
    """
    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    # Not one that is ignored, as under nohup.
    caught = [one for one in ENDING_SIGNALS if signal.getsignal(one) == signal.SIG_DFL]
    heard: list[int] = []
    ended = threading.Event()

    def watch() -> None:
        while numbers := listener.recv(64):
            heard.extend(one for one in numbers if one in (signal.SIGINT, *caught))
            if heard and not ended.wait(SECONDS_TO_TIDY_UP):
                _end_now(heard[0])

    def end_by_signal() -> None:
        end_by(heard[0])

    atexit.register(end_by_signal)  # now, so that it runs after what libraries will register
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    earlier = signal.set_wakeup_fd(speaker.fileno())
    try:
        for number in caught:
            signal.signal(number, signal.default_int_handler)
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
        signal.set_wakeup_fd(earlier)
        ended.set()
        with listener, speaker:
            speaker.shutdown(socket.SHUT_WR)
            watcher.join()
        if not heard or heard[0] == signal.SIGINT:
            atexit.unregister(end_by_signal)
        if heard:
            with tidied():  # the signal may have come in the middle of tidying up
                raise click.Abort if heard[0] == signal.SIGINT else SystemExit(128 + heard[0])


def _end_now(number: int) -> None:
    import multiprocessing

    for worker in multiprocessing.active_children():
        worker.kill()
        worker.join(SECONDS_TO_TIDY_UP)
    with tidied():
        with suppress(OSError):  # after SIGHUP there may be no terminal
            words = "\nAborted!\n" * (number == signal.SIGINT)
            os.write(2, f"{SHOW_CURSOR * sys.stderr.isatty()}{words}".encode())
        os._exit(1 if number == signal.SIGINT else 128 + number)
