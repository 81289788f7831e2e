"""Ctrl-C ends a command promptly and quietly, whatever a library makes of it."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

SECONDS_TO_TIDY_UP = 1.2
SHOW_CURSOR = "\x1b[?25h"  # a progress bar hides it


@contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """Python sees a signal only between calls, and libraries may swallow or rename the exception.

    So a thread hears the signal too. Ending the process from there is safe, because files are only
    ever renamed into place.
    """
    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    pressed, ended = threading.Event(), threading.Event()

    def watch() -> None:
        while numbers := listener.recv(64):
            if signal.SIGINT in numbers:
                pressed.set()
                if not ended.wait(SECONDS_TO_TIDY_UP):
                    os.write(2, f"{SHOW_CURSOR * sys.stderr.isatty()}\nAborted!\n".encode())
                    os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    earlier = signal.set_wakeup_fd(speaker.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        ended.set()
        with listener, speaker:
            speaker.shutdown(socket.SHUT_WR)
            watcher.join()
        if pressed.is_set():
            raise click.Abort
