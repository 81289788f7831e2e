"""Requests a second, p50, p99 and memory of `ordrec serve`, beside an empty route of FastAPI.

    python benchmarks/serving_load.py MODEL [--seconds 10] [--workers 1] [--rounds 3]

It needs wrk, which runs on the same cores. Each request is for another user or item. To see whether
memory is flat, give enough rounds for a million requests.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from fastapi import FastAPI, Response
from servers import Server

import ordrec_cli

BODIES, CONNECTIONS = 5000, 8
SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(run, latency)
  local failed = run.errors.status + run.errors.read + run.errors.write + run.errors.timeout
  print(run.requests, run.duration, latency:percentile(50), latency:percentile(99), failed)
end
"""

empty = FastAPI()


@empty.post("/empty")
async def nothing() -> Response:
    return Response(b"{}", media_type="application/json")


def load(url: str, bodies: list[dict], seconds: int, folder: Path) -> tuple[float, str]:
    """The rate, and a line on the run."""
    (script := folder / "script.lua").write_text(SCRIPT)
    (lines := folder / "bodies").write_text("\n".join(map(json.dumps, bodies)))
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "-s", script, url, "--", lines]
    printed = subprocess.check_output(command, text=True).splitlines()[-1]
    requests, microseconds, p50, p99, failed = map(float, printed.split())
    rate = 1e6 * requests / microseconds
    return (
        rate,
        f"{rate:7,.0f}/s, p50 {p50 / 1e3:.2f} ms, p99 {p99 / 1e3:.2f} ms, {failed:.0f} failed",
    )


def requests_for(path: Path) -> dict[str, tuple[str, list[dict]]]:
    model, random = ordrec_cli.load(path), np.random.default_rng(0)
    users = random.choice(model.trained.users.array, BODIES)
    items = random.choice(model.trained.items.array, (BODIES, 5))
    level = {"level": model.levels[-1]} if len(model.levels) > 1 else {}
    histories = [[{"item": item, **level} for item in five] for five in items]
    return {
        "known user": ("/v1/recommend", [{"user": user} for user in users]),
        "visitor": ("/v1/recommend", [{"history": history} for history in histories]),
        "similar": ("/v1/similar", [{"item": item} for item in items[:, 0]]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    for name, default in (("--seconds", 10), ("--workers", 1), ("--rounds", 3)):
        parser.add_argument(name, type=int, default=default)
    given = parser.parse_args()
    cases, workers = requests_for(given.model), ["--workers", given.workers]
    quiet = ["--app-dir", Path(__file__).parent, "--log-level", "warning", "--no-access-log"]
    with (
        tempfile.TemporaryDirectory() as folder,
        Server("uvicorn", "serving_load:empty", *quiet, "--no-proxy-headers", *workers) as bare,
        Server("ordrec_cli", "serve", shutil.copy(given.model, folder), *workers) as ours,
    ):
        for _ in range(given.rounds):
            bodies = cases["known user"][1]
            most, line = load(f"{bare.url}/empty", bodies, given.seconds, Path(folder))
            print(f"{'empty route':12}{line}")
            for name, (route, bodies) in cases.items():
                rate, line = load(ours.url + route, bodies, given.seconds, Path(folder))
                print(f"{name:12}{line}, {ours.megabytes():.0f} MB, {rate / most:.2f} of empty")


if __name__ == "__main__":
    main()
