"""What the routes answer, and what they refuse."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from servers import KEY, MARKUP, running, train_films, train_log

import ordrec_cli
from ordrec_cli.server import limits, replies

MANUAL = (Path(__file__).parents[2] / "docs/serving.md").read_text(encoding="utf-8")
JSON = {"content-type": "application/json"}
DIRECT = os.environ | {"no_proxy": "*", "NO_PROXY": "*"}
RULES = [
    ({}, ""),
    ({"where": ["genres=Comedy", "price<20"]}, "--where genres=Comedy --where price<20"),
    ({"max_per": {"genres": 3}, "diversity": 0.5}, "--max-per genres=3 --diversity 0.5"),
    ({"boost": ["genres=Drama:3"], "min_support": 5}, "--boost genres=Drama:3 --min-support 5"),
]


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    return train_films(tmp_path_factory.mktemp("films") / "model.h5")


@pytest.fixture(scope="module")
def server(films):
    """Shared, so a test that writes uses users of its own, and changes no item."""
    with running(films) as server:
        yield server


def assert_same(over_http, in_python, printed, column):
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert rows
    assert [one["item"] for one in over_http] == [*in_python[column]] == [r[column] for r in rows]
    assert [one["score"] for one in over_http] == pytest.approx(in_python["score"], abs=1e-5)


@pytest.mark.parametrize(("options", "flags"), RULES)
def test_http_python_and_the_command_line_agree(server, films, ordrec, options, flags):
    model, flags = ordrec_cli.load(films), ["--top", 6, *flags.split()]
    for user in ("u1", "nobody"):
        assert_same(
            server.ask("recommend", user=user, top=6, **options)["items"],
            model.recommend(user, 6, **options),
            ordrec("recommend", films, "--user", user, *flags).stdout,
            "item",
        )
    assert_same(
        server.ask("similar", item="i2", top=6, **options)["items"],
        model.similar("i2", 6, **options),
        ordrec("similar", films, "--item", "i2", *flags).stdout,
        "similar_item",
    )


def test_a_history_and_pairs_are_answered_as_in_python(server, films):
    model = ordrec_cli.load(films)
    history = [{"item": "i1", "level": 5}, {"item": "i2", "level": "1"}, {"item": 7, "level": 3}]
    folded = model.fold_in_user({"i1": 5, "i2": 1, "7": 3})
    assert server.listed(history=history) == [*folded.recommend()["item"]]
    pairs = [{"user": "u1", "item": "i2"}, {"user": 12, "item": "i3"}]
    found = server.ask("predict", pairs=pairs)["predictions"]
    assert [(one["user"], one["known"]) for one in found] == [("u1", True), ("12", False)]
    expected = model.predict(["u1", "12"], ["i2", "i3"])
    assert [one["prediction"] for one in found] == pytest.approx(expected)


def test_a_similar_item_has_its_own_title(server):
    for row in server.ask("similar", item="i2")["items"]:
        assert row["title"].endswith(f" {row['item'][1:]}")


def test_an_event_counts_at_once_and_once_until_its_user_is_deleted(server):
    user = "ann/1 ?"
    before = server.listed(user=user)
    events = [{"user": user, "item": before[0], "level": 5, "id": "ann-1"}]
    assert [server.ask("events", events=events)["stored"] for _ in range(2)] == [1, 0]
    assert before[0] not in server.listed(user=user)
    assert server.delete("/v1/users/ann%2F1%20%3F").status_code == 200
    assert server.listed(user=user) == before


def test_warnings_go_to_the_caller_and_ids_stay_out_of_the_log(server):
    assert "'a stranger'" in server.ask("recommend", user="a stranger")["warnings"][0]
    assert server.ask("recommend", user="u1")["warnings"] == []
    assert "stranger" not in server.log.read_text()


def test_a_search_finds_ids_and_titles(server):
    assert server.get("/v1/search", params={"q": "<IMG"}).json()["users"] == [MARKUP]
    found = server.get("/v1/search", params={"q": "59 FILM"}).json()["items"]
    assert found == [{"item": "i59", "title": "The film number 59"}]


def test_a_search_does_not_name_a_deleted_user(server):
    def found(words):
        return server.get("/v1/search", params={"q": words}).json()["users"]

    assert found("u37") == ["u37"]
    server.delete("/v1/users/u37")
    assert found("u37") == []
    assert len(found("u3")) == 8 and "u37" not in found("u3")


def test_a_scale_is_that_of_python(server, films):
    known = ordrec_cli.load(films).user_scale("u1")
    assert server.ask("scale", user="u1")["scale"] == known
    visitor = server.ask("scale", history=[{"item": f"i{n}", "level": 5} for n in range(20)])
    assert visitor["scale"]["typical_shares"] == known["typical_shares"]
    assert visitor["scale"]["shares"][-1] > known["typical_shares"][-1]


EVENT = {"user": "refused", "item": "i1", "level": 5}


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("recommend", {"user": "u1", "top": limits.MAX_TOP + 1}, "`top`"),
        ("recommend", {"user": "u1", "tpo": 3}, "`tpo`"),
        ("recommend", {"user": True}, "`user`"),
        ("recommend", {"user": "u" * (limits.MAX_ID_LENGTH + 1)}, "at most 256"),
        ("recommend", {"user": "\ud800"}, "`user`"),
        ("recommend", {"\ud800": 1}, "unicode"),
        ("recommend", {"user": "u1", "diversity": float("nan")}, "`diversity`"),
        ("recommend", {"user": "u1", "where": "colour=red"}, "no column 'colour'"),
        ("recommend", {"user": "u1", "where": "red"}, "`where`"),
        ("recommend", {"user": "u1", "where": ["a=b"] * (limits.MAX_RULES + 1)}, "at most 50"),
        ("recommend", {"user": "u1", "exclude": "ids.txt"}, "valid list"),
        ("recommend", {"user": "u1", "exclude": [1] * (limits.MAX_LISTED + 1)}, "at most 10000"),
        ("recommend", {"history": [{"item": 1}] * (limits.MAX_HISTORY + 1)}, "at most 1000"),
        ("similar", {"item": "absent"}, "no item 'absent'"),
        ("similar", {"item": "i1", "candidates": {"path": "ids.txt"}}, "valid list"),
        ("predict", {"pairs": [{"user": "u1"}]}, "`pairs.0.item`"),
        ("events", {"events": [EVENT] * (limits.MAX_BATCH + 1)}, "at most 1000"),
        ("events", {"events": [EVENT, EVENT | {"level": 17}]}, "17"),
        ("events", {"events": [EVENT | {"user": "a\0"}]}, "`events.0.user`"),
        ("events", [], "`body`"),
    ],
)
def test_a_mistake_gets_its_cause(server, route, body, cause):
    response = server.post(f"/v1/{route}", content=json.dumps(body), headers=JSON)
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert server.listed(user="refused") == server.listed(user="nobody")


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 10**5, b"9" * 10**5], ids=len)
def test_a_body_that_is_not_json_is_a_mistake(server, body):
    response = server.post("/v1/recommend", content=body, headers=JSON)
    assert response.status_code in (400, 422)
    assert "body" in response.json()["detail"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("recommend", '{"user": "u1", "user": "u2", "top": 3, "explain": true, "rank": null}'),
        ("recommend", '{"user": 123456789012345678901234567890, "diversity": 1}'),
        ("recommend", '{"user": 1e3, "where": {"price": [5.5, 65e-1]}}'),
        ("recommend", '{"user": "\\ud83d\\ude00 é", "history": [{"item": "i1", "level": 5.0}]}'),
        ("similar", '{"item": "i1", "boost": {"genres": {"Drama": 2}}}'),
        ("similar", '{"item": "absent"}'),
    ],
)
def test_the_shortcut_answers_as_fastapi_does(server, route, body):
    """Only FastAPI reads a body that starts with a byte order mark."""
    short, long = (
        server.post(f"/v1/{route}", content=body.encode(encoding), headers=JSON)
        for encoding in ("utf-8", "utf-8-sig")
    )
    assert short.status_code == long.status_code == (422 if "absent" in body else 200)
    assert short.content == long.content
    assert short.headers.keys() == long.headers.keys()
    assert server.request("GET", f"/v1/{route}", content=body, headers=JSON).status_code == 405


def test_numbers_that_json_lacks_become_null():
    columns = {"a": np.array([np.nan, -np.inf]), "b": np.array([np.float32(0.5), None], object)}
    sent = json.loads(replies.reply({"rows": replies.rows(columns)}).body)
    assert sent == {"rows": [{"a": None, "b": 0.5}, {"a": None, "b": None}]}


def test_an_id_is_never_taken_for_a_file(server, tmp_path):
    whole = server.listed(user="u1")
    (path := tmp_path / "ids.txt").write_text(whole[0])
    assert server.listed(user="u1", exclude=[str(path)]) == whole
    assert server.listed(user="u1", exclude=whole[:1])[0] == whole[1]


def test_a_large_body_is_refused_with_or_without_its_length(server):
    full = b'{"user": "u1"}'.ljust(limits.MAX_BODY_BYTES)
    for body, status in ((full, 200), (full + b" ", 413)):
        for content in (body, iter([body[:9], body[9:]])):
            assert server.post("/v1/recommend", content=content, headers=JSON).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://shop.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:2", "host": "localhost:1"}, 403),
        ({"origin": "http://shop.example:1", "host": "shop.example:1"}, 403),
        ({"host": "localhost.shop.example"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"origin": "http://localhost:1", "host": "localhost:1"}, 200),
        ({"host": "[::1]:1", "content-type": "application/json; charset=utf-8"}, 200),
    ],
)
def test_another_origin_can_neither_read_nor_write(server, headers, status):
    response = server.post("/v1/events", json={"events": []}, headers=headers)
    assert response.status_code == status
    assert not [name for name in response.headers if name.startswith("access-control")]
    assert (server.get("/v1/search", headers=headers).status_code == 403) == (status == 403)


def test_nothing_is_loaded_from_elsewhere(server):
    assert "default-src 'none'" in server.get("/").headers["content-security-policy"]
    assert not [path for path in ("/", "/page.js", "/page.css") if "://" in server.get(path).text]
    assert {server.get(path).status_code for path in ("/docs", "/redoc")} == {404}


@pytest.mark.slow
def test_a_key_guards_every_route_but_health(tmp_path):
    (tmp_path / "key").write_text(f"{KEY}\r\n", encoding="utf-8-sig")
    with running(train_log(tmp_path / "log.h5"), "--key-file", tmp_path / "key") as server:
        right = {"authorization": f"Bearer {KEY}", "host": "shop.example"}
        paths = server.get("/openapi.json", headers=right).json()["paths"]
        routes = [(method, path) for path in paths for method in paths[path] if path != "/healthz"]
        for method, path in [*routes, ("get", "/"), ("get", "/openapi.json")]:
            assert server.request(method, path).status_code == 401
        for wrong in (f"Bearer {KEY}x", f"Bearer {KEY[:-1]}", KEY, "Basic x", b"Bearer \xff"):
            assert server.get("/", headers={"authorization": wrong}).status_code == 401
        assert server.get("/", auth=("anyone", KEY)).status_code == 200
        assert server.get("/", headers=right | {"origin": "http://a.example"}).status_code == 403

        server.headers.update(right)
        before = server.listed(user="ann")
        assert server.ask("events", events=[{"user": "ann", "item": "i3"}])["stored"] == 1
        assert server.listed(user="ann") != before
        assert server.ask("scale", user="u1") == {"scale": None}
        assert KEY not in server.log.read_text()


@pytest.mark.slow
def test_a_client_driven_by_the_schema_gets_no_server_error(films, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    with running(shutil.copy(films, tmp_path)) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"{server.url}openapi.json", "--checks", checks, "--seed", "1"]
        command += ["--phases", "fuzzing", "--max-examples", "15", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, env=DIRECT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + server.log.read_text()
        assert 'route="/v1/events",status="200"' in server.get("/metrics").text


@pytest.mark.slow
def test_the_manuals_requests_run(films, tmp_path):
    requests = re.findall(r"^curl (?:.*\\\n)*.*", MANUAL, re.MULTILINE)
    with running(shutil.copy(films, tmp_path)) as server:
        printed = [
            subprocess.check_output(
                one.replace("http://127.0.0.1:8000/", server.url) + " --fail --silent",
                shell=True,
                env=DIRECT,
            )
            for one in requests
        ]
        stored, own, visitors, *done = map(json.loads, printed)
        assert (stored["stored"], len(own["items"]), len(visitors["items"])) == (1, 3, 10)
        assert done == [{"status": "ok"}] * 2
        assert server.listed(user="new", where="price=4.99") == ["i2"]


def test_the_manual_states_every_limit():
    stated = {int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+) \|$", MANUAL, re.MULTILINE)}
    assert stated >= {value for name, value in vars(limits).items() if name.startswith("MAX_")}
