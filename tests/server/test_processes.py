"""Starting, stopping, killing and swapping."""

import asyncio
import http.client
import json
import re
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Event
from unittest.mock import Mock

import httpx
import pytest
from servers import PATIENCE, eventually, running, train_films

import ordrec_cli
from ordrec_cli.errors import StoreUnavailableError
from ordrec_cli.server import metrics
from ordrec_cli.server.app import make_app


@pytest.fixture
def model(tmp_path):
    return train_films(tmp_path / "model.h5")


def test_a_mistake_at_the_start_gets_its_cause(ordrec, model):
    assert "needs --key-file" in ordrec.error("serve", model, "--host", "0.0.0.0")
    Path("key").write_text("\n")
    assert "must hold only the key" in ordrec.error("serve", model, "--key-file", "key")
    assert "key" in ordrec.error("serve", "key", "--port", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in ordrec.error("serve", model, "--port", taken.getsockname()[1])


def test_without_the_extra_the_message_names_it(ordrec, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "ordrec_cli.server.workers", raising=False)
    monkeypatch.delattr("ordrec_cli.server.workers", raising=False)
    assert "ordrec[serve]" in ordrec.error("serve", model)


def test_a_store_that_is_unavailable_gives_503(model, monkeypatch):
    def refuse(events):
        raise StoreUnavailableError("The disk is full.")

    monkeypatch.setattr(live := ordrec_cli.Live(model), "add_events", refuse)
    client = httpx.AsyncClient(
        transport=httpx.ASGITransport(make_app(live, None)), base_url="http://localhost"
    )
    response = asyncio.run(client.post("/v1/events", json={"events": []}))
    assert (response.status_code, response.json()) == (503, {"detail": "The disk is full."})
    monkeypatch.setattr(live, "about", (live.about() | {"store_available": False}).copy)
    response = asyncio.run(client.post("/v1/recommend", json={"user": "u1"}))
    assert len(response.json()["items"]) == 10
    live.close()


def asked_together(live, route, bodies):
    async def ask():
        transport = httpx.ASGITransport(make_app(live, None), raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await asyncio.gather(*(client.post(route, json=body) for body in bodies))

    return asyncio.run(ask())


def test_requests_that_come_together_share_one_call_which_sees_every_stored_event(model):
    with ordrec_cli.Live(model) as live, ordrec_cli.Live(model) as other:
        live.recommend_each = calls = Mock(wraps=live.recommend_each)
        live.recommend, users = Mock(side_effect=AssertionError), ["u1", "u2", "u3"]
        for n in range(3):
            firsts = [other.recommend(user, top=2)["item"] for user in users]
            other.add_events([{"user": "u2", "item": firsts[1][0], "level": 4}])
            bodies = [{"user": user, "top": 2} for user in users]
            replies = asked_together(live, "/v1/recommend", bodies)
            lists = [[row["item"] for row in one.json()["items"]] for one in replies]
            assert lists == [[*other.recommend(user, top=2)["item"]] for user in users]
            assert firsts[1][0] not in lists[1]
            assert calls.call_count == n + 1


def test_a_fault_in_a_list_gives_500_and_is_counted(model):
    with ordrec_cli.Live(model) as live:
        live.similar = Mock(side_effect=ValueError("a secret"))
        [response] = asked_together(live, "/v1/similar", [{"item": "i1"}])
    assert (response.status_code, response.text) == (500, "Internal Server Error")
    assert b'route="/v1/similar",status="500"' in metrics.exposition()


@pytest.mark.slow
def test_every_acknowledged_event_survives_a_kill(model):
    acknowledged = []

    def write(server, writer):
        with suppress(httpx.TransportError):
            for n in count():
                event = {"user": f"w{writer}-{n}", "item": "i1", "level": 4, "id": f"{writer}-{n}"}
                server.ask("events", events=[event])
                acknowledged.append(event)

    with ThreadPoolExecutor() as pool, running(model) as server:
        writers = [pool.submit(write, server, n) for n in range(3)]
        eventually(lambda: len(acknowledged) >= 20)
    assert [one.result() for one in writers] == [None] * 3
    assert server.process.returncode == -signal.SIGKILL
    with running(model) as server:
        assert server.ask("events", events=acknowledged[-1000:])["stored"] == 0
        assert server.listed(user=acknowledged[-1]["user"], candidates=["i1", "i2"]) == ["i2"]


@pytest.mark.slow
def test_a_swap_fails_no_request_and_a_damaged_file_is_not_taken(model, tmp_path):
    new = train_films(tmp_path / "new.h5", factors=2)
    wanted = pytest.approx(ordrec_cli.load(new).recommend("u1")["score"], abs=1e-5)
    (damaged := tmp_path / "damaged.h5").write_bytes(new.read_bytes()[:-2000])
    ended = Event()

    def scores():
        return [row["score"] for row in server.ask("recommend", user="u1")["items"]]

    def read():
        while not ended.is_set():
            assert len(scores()) == 10

    with ThreadPoolExecutor() as pool, running(model) as server:
        before, readers = scores(), [pool.submit(read) for _ in range(2)]
        try:
            damaged.replace(model)
            eventually(lambda: "ordrec_model_refused 1" in server.get("/metrics").text)
            assert scores() == before != wanted
            new.replace(model)
            eventually(lambda: scores() == wanted)
            eventually(lambda: "ordrec_model_refused 0" in server.get("/metrics").text)
        finally:
            ended.set()
        assert [one.result() for one in readers] == [None] * 2


@pytest.mark.slow
def test_a_request_that_has_begun_is_finished_at_shutdown(model):
    body = json.dumps({"events": [{"user": "ann", "item": "i1", "level": 4}]}).encode()
    with running(model) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.base_url.port, PATIENCE)
        headers = {"content-type": "application/json", "content-length": len(body)}
        connection.request("POST", "/v1/events", body[:5], headers)
        assert server.is_up()  # and so has read what was sent before
        server.process.terminate()
        eventually(lambda: not server.is_up())
        connection.send(body[5:])
        assert json.load(connection.getresponse())["stored"] == 1
        connection.close()
        assert server.process.wait(PATIENCE) == 0
        assert len(server.log.read_text().splitlines()) == 1


@pytest.mark.slow
def test_workers_share_events_and_metrics_and_end_with_their_parent(model):
    with running(model, "--workers", 2) as server:
        for n in range(20):
            server.ask("events", events=[{"user": "ann", "item": f"i{n}", "level": 4}])
            assert server.listed(user="ann", candidates=[f"i{n}", "i59"]) == ["i59"]
            server.delete(f"/v1/users/gone{n}")
            server.get(f"/gone{n}")
        text = server.get("/metrics").text
        counts = dict(re.findall(r'requests_total{route="(.*?)".*} (\d+)', text))
        del counts["/healthz"]
        routes = ["/v1/events", "/v1/recommend", "/v1/users/{id}", "other"]
        assert counts == dict.fromkeys(routes, "20")
        assert "ordrec_events_total 20" in text
        server.process.kill()
        eventually(lambda: not server.is_up())
