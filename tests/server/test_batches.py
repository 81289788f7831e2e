"""Requests that arrive together get what each would get alone."""

import asyncio

import pytest
from servers import train_films

import ordrec_cli
from ordrec_cli.server.batches import Batches
from ordrec_cli.server.replies import WarningsToCaller, rows


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.setattr(ordrec_cli.errors.logger("ordrec_cli"), "handlers", [WarningsToCaller()])
    with ordrec_cli.Live(train_films(tmp_path / "model.h5")) as live:
        yield live


def together(live, requests):
    async def ask():
        batches = Batches(live)
        return await asyncio.gather(*(batches.rows(user, **options) for user, options in requests))

    return asyncio.run(ask())


def test_each_gets_their_own_list_after_their_own_events(live):
    live.add_events([{"user": "u2", "item": "i3", "level": 5}])
    requests = [(user, {"top": 4, "explain": True}) for user in ("u1", "u2", "u3", "u1", "u4")]
    requests += [(user, {"where": ["genres=Comedy"]}) for user in ("u1", "u5")]
    alone = [rows(live.recommend(user, **options)) for user, options in requests]
    assert together(live, requests) == alone


def test_whoever_needs_a_warning_or_an_error_is_left_to_be_answered_alone(live):
    found = together(live, [(user, {}) for user in ("u1", "nobody", "u2")])
    assert [one and one[0]["user"] for one in found] == ["u1", None, "u2"]
    assert together(live, [(user, {"where": "size=1"}) for user in ("u1", "u2")]) == [None, None]
    live.add_events([{"user": "u1", "item": "i3", "level": 5}])
    assert together(live, [(user, {"candidates": ["i3"]}) for user in ("u1", "u2")]) == [None, None]
    live.forget("u3")
    assert together(live, [(user, {}) for user in ("u3", "u4")])[0] is None


def test_no_users_get_no_rows(live):
    assert not len(live.recommend_each([])["item"])
