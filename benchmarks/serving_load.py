"""Requests a second, p50, p99 and memory of `ordrec serve`, beside an empty route and Recotem.

    python benchmarks/serving_load.py MODEL [--recotem PROGRAM] [--workers 1] [--store URL]

It needs wrk, which runs on the same cores. Each request is for the top 10 of another user, visitor
or item. The servers take turns, and the figures are the medians of the rounds. Recotem needs Python
3.12 and an environment of its own. `--recipes FOLDER` keeps its training for the next run.

With `--mixed 1000000`, it instead sends that many lists, events and changes of items, and gives the
memory after each tenth. A store that is given must be empty.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

import numpy as np
import recotem_peer
from fastapi import FastAPI, Response
from servers import Server

import ordrec_cli

BODIES, CONNECTIONS = 5000, 8
MIX = {"known user": 0.55, "visitor": 0.15, "similar": 0.2, "event": 0.09, "item": 0.01}
UVICORN = [  # the settings of `ordrec serve`
    *("--app-dir", Path(__file__).parent, "--log-level", "warning", "--ws", "none"),
    *("--no-access-log", "--no-proxy-headers", "--no-server-header"),
    *("--timeout-worker-healthcheck", 60),
]
COLUMNS = "a second", "p50 ms", "p99 ms", "CPU µs", "MB"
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


def load(server: Server, requests: list[tuple[str, dict]], given, folder: Path) -> list:
    """The `COLUMNS` of one run, whose requests all have one route."""
    (script := folder / "script.lua").write_text(SCRIPT)
    (lines := folder / "bodies").write_text("\n".join(json.dumps(body) for _, body in requests))
    url, before = server.url + requests[0][0], server.cpu_seconds()
    command = ["wrk", "-t1", f"-c{given.connections}", f"-d{given.seconds}", "--timeout", "60"]
    printed = subprocess.check_output([*command, "-s", script, url, "--", lines], text=True)
    count, microseconds, p50, p99, failed = map(float, printed.splitlines()[-1].split())
    if failed:
        raise SystemExit(f"{failed:,.0f} of {count:,.0f} requests to {url} failed.")
    cpu = 1e6 * (server.cpu_seconds() - before) / max(count, 1)
    return [1e6 * count / microseconds, p50 / 1e3, p99 / 1e3, cpu, server.megabytes()]


class Requests:
    """Random ones about a model's users and rated items, as routes and bodies."""

    def __init__(self, model: ordrec_cli.Recommender) -> None:
        trained, self.random = model.trained, np.random.default_rng(0)
        self.users = trained.users.array
        self.items = trained.items.array[trained.item_support[:-1] > 0]
        self.level = {"level": model.levels[-1]} if len(model.levels) > 1 else {}

    def one(self, kind: str) -> tuple[str, dict]:
        user, items = self.random.choice(self.users), self.random.choice(self.items, 5)
        history = [{"item": item, **self.level} for item in items]
        writer = self.random.choice([user, f"newcomer {self.random.integers(10**9)}"])
        return {
            "known user": ("/v1/recommend", {"user": user}),
            "visitor": ("/v1/recommend", {"history": history}),
            "similar": ("/v1/similar", {"item": items[0]}),
            "event": ("/v1/events", {"events": [{"user": str(writer), **history[0]}]}),
            "item": (f"/v1/items/{quote(items[0])}", {"stock": int(self.random.integers(100))}),
        }[kind]


def compare(
    ours: Server, bare: Server, peer: Server | None, requests: Requests, given, folder: Path
) -> None:
    kinds = "known user", "visitor", "similar"
    sent = {kind: [requests.one(kind) for _ in range(BODIES)] for kind in kinds}
    cases = {"empty route": (bare, [("/empty", body) for _, body in sent["known user"]])}
    for kind, own in sent.items():
        cases[kind] = ours, own
        if peer:
            cases[f"Recotem, {kind}"] = peer, [recotem_peer.request(body) for _, body in own]
    for name, (server, own) in cases.items():
        server.settle()
        reply = server.client.post(own[0][0], json=own[0][1]).raise_for_status().json()
        if server is not bare and len(reply["items"]) != 10:
            raise SystemExit(f"{name}: the list does not have ten items.")
        load(
            server, own, argparse.Namespace(**vars(given) | {"seconds": 1}), folder
        )  # fills each worker's caches
    runs = defaultdict(list)
    for _ in range(given.rounds):
        for name, (server, own) in cases.items():
            runs[name].append(load(server, own, given, folder))
    print(f"{'':20}", *(f"{column:>9}" for column in COLUMNS))
    for name, figures in runs.items():
        medians = zip(np.median(figures, axis=0), (0, 2, 2, 0, 0), strict=True)
        print(f"{name:20}", *(f"{median:9,.{places}f}" for median, places in medians))
    for kind in kinds:
        for other in filter(runs.__contains__, ("empty route", f"Recotem, {kind}")):
            ratios = np.array(runs[kind])[:, 0] / np.array(runs[other])[:, 0]
            low, median, high = np.percentile(ratios, [0, 50, 100])
            print(f"{kind} ÷ {other.partition(',')[0]}: {median:.2f} ({low:.2f}–{high:.2f})")


def mixed(server: Server, requests: Requests, total: int) -> None:
    reconnected = [0]

    def send(share: list[tuple[str, dict]]) -> Counter:
        statuses = Counter()
        with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
            for route, body in share:
                method = "PATCH" if route.startswith("/v1/items/") else "POST"
                request = method, route, json.dumps(body), {"Content-Type": "application/json"}
                try:
                    connection.request(*request)
                    response = connection.getresponse()
                except ConnectionError:  # the server closes one that was idle for five seconds
                    connection.close()
                    connection.request(*request)
                    response, reconnected[0] = connection.getresponse(), reconnected[0] + 1
                response.read()
                statuses[response.status] += 1
        return statuses

    server.settle()
    statuses, memory = Counter(), []
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for _ in range(10):
            kinds = requests.random.choice([*MIX], total // 10, p=[*MIX.values()])
            tenth = [*map(requests.one, kinds)]
            for counts in pool.map(send, (tenth[n::CONNECTIONS] for n in range(CONNECTIONS))):
                statuses += counts
            memory.append(server.megabytes())
            print(f"{statuses.total():10,} requests: {memory[-1]:,.1f} MB", flush=True)
    print(f"The end ÷ the first tenth: {memory[-1] / memory[0]:.3f}. Statuses: {dict(statuses)}")
    print(f"{reconnected[0]} connections were opened again.")
    if set(statuses) != {200}:
        raise SystemExit("Some requests failed.")


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--recotem", type=Path)
    parser.add_argument("--recipes", type=Path, default=folder / "recipes")
    parser.add_argument("--store", default=folder / "events.sqlite")
    for name, default in (("--seconds", 10), ("--workers", 1), ("--rounds", 3), ("--mixed", 0)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--connections", type=int, default=CONNECTIONS)
    given = parser.parse_args()
    model, workers = ordrec_cli.load(given.model), ["--workers", given.workers]
    requests, copy, peer = Requests(model), shutil.copy(given.model, folder), None
    with ExitStack() as stack:
        start = stack.enter_context
        ours = start(Server("ordrec_cli", "serve", copy, "--store", given.store, *workers))
        if given.mixed:
            mixed(ours, requests, given.mixed)
            return
        if given.recotem:
            variables = recotem_peer.train(given.recotem, model.trained, given.recipes.absolute())
            words = "uvicorn", "recotem_peer:app", "--factory", *UVICORN, *workers
            python = given.recotem.resolve().with_name("python")
            peer = start(Server(*words, python=python, **variables))
        bare = start(Server("uvicorn", "serving_load:empty", *UVICORN, *workers))
        compare(ours, bare, peer, requests, given, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
