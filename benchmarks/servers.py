"""What the benchmarks of `ordrec serve` share: a server on a free port of the loopback address."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil


class Server:
    """`python -m WORDS --port PORT`, with all its workers."""

    def __init__(
        self, *words: object, python: Path | str = sys.executable, **variables: str
    ) -> None:
        with socket.create_server(("127.0.0.1", 0)) as trial:
            port = trial.getsockname()[1]
        self.command = [python, "-m", *map(str, words), "--port", str(port)]
        self.environment = os.environ | variables
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, env=self.environment, start_new_session=True)
        while self.process.poll() is None:
            with suppress(httpx.TransportError):
                self.client.get("/healthz")
                return
            time.sleep(0.1)
        raise SystemExit("The server did not start.")

    def kill(self) -> None:
        processes = self._processes()
        os.killpg(self.process.pid, signal.SIGKILL)
        psutil.wait_procs(processes, timeout=3)

    def megabytes(self) -> float:
        return sum(one.memory_info().rss for one in self._processes()) / 1e6

    def cpu_seconds(self) -> float:
        return sum(sum(one.cpu_times()[:2]) for one in self._processes())

    def settle(self) -> None:
        """Wait until it is idle, since one worker may answer while others still start."""
        before = -1.0
        while (now := self.cpu_seconds()) > before + 0.03:
            before = now
            time.sleep(0.5)

    def _processes(self) -> list[psutil.Process]:
        return [parent := psutil.Process(self.process.pid), *parent.children(recursive=True)]

    def __enter__(self) -> "Server":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()
