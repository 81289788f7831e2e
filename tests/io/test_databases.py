"""A SQL query and standard input as sources."""

import csv
import gzip
import io
import json
import logging
import os
import socket
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pyarrow.csv
import pytest
from click.testing import CliRunner
from planted import labelled_rows
from pyarrow import parquet
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from ordrec_cli import OrdrecError, load_ratings
from ordrec_cli.cli import main
from ordrec_cli.io.sources import databases

URL, ALL = "sqlite:///shop.db", "SELECT * FROM reviews"


def contents(source, **options):
    data = load_ratings(source, **options)
    return [labelled_rows(data, split) for split in data.splits.values()]


@pytest.fixture
def shop(ordrec, table):
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        connection.execute("CREATE TABLE reviews (user TEXT, item TEXT, rating INTEGER)")
        rows = list(csv.reader(table.read_text().splitlines()[1:]))
        connection.executemany("INSERT INTO reviews VALUES (?, ?, ?)", rows)
    return Path("shop.db")


@pytest.fixture
def closed_port():
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        return own.getsockname()[1]


def test_a_query_gives_what_the_table_does(ordrec, shop, table, monkeypatch):
    monkeypatch.setattr(databases, "BATCH_ROWS", 700)
    query = f"{ALL} WHERE user LIKE 'u%' AND item != ':hunter2';"
    ordrec("convert", URL, "--query", query, "-o", "shop.h5")
    assert contents("shop.h5") == contents(table) == contents(URL, query=query)
    assert b"hunter2" not in Path("shop.h5").read_bytes()


def test_types_are_kept_and_mixed_ones_lose_nothing(shop, monkeypatch):
    query = f"VALUES (1, NULL, 4, {2**62 + 1}), (2, NULL, 4.5, 0.5), (3, 0.25, 'x', '007')"
    for rows in (1, 2, 3):
        monkeypatch.setattr(databases, "BATCH_ROWS", rows)
        assert [one.to_pylist() for one in databases.Database(URL).read(query).columns] == [
            [1, 2, 3],
            [None, None, 0.25],
            ["4", "4.5", "x"],
            [str(2**62 + 1), "0.5", "007"],
        ]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM reviews RETURNING *",
        "DROP TABLE reviews",
        f"{ALL}; DELETE FROM reviews",
        "PRAGMA user_version = 7",
        "PRAGMA journal_mode = WAL",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "SELECT * FROM missing",
        "",
    ],
)
def test_a_query_changes_nothing(ordrec, shop, query):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "Cannot run --query" in ordrec.error("convert", URL, "--query", query, "-o", "new.h5")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_mistakes_lose_nothing(ordrec, shop, table, monkeypatch):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for url, query, output, words in [
        ("sqlite:///shpo.db", ALL, "new.h5", "no SQLite file 'shpo.db'"),
        ("sqlite://shop.db", ALL, "new.h5", "sqlite:///FILE"),
        ("shop.db", ALL, "new.h5", "sqlite:///FILE"),
        ("sqlite:///ratings.csv", ALL, "new.h5", "not a database"),
        (URL, f"{ALL} LIMIT 0", "new.h5", "the query"),
        (URL, ALL, "shop.db", "also an input"),
    ]:
        assert words in ordrec.error("convert", url, "--query", query, "-o", output)
    with pytest.raises(OrdrecError, match="also an input"):
        load_ratings(URL, query=ALL).save(shop)
    assert "--query" in ordrec.error("convert", URL, "-o", "new.h5")
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    assert "ordrec[serve]" in ordrec.error("convert", URL, "--query", ALL, "-o", "new.h5")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@HOST/shop",
        "postgres://ann:a%40hunter2@HOST/shop",
        "postgresql://ann@HOST/shop?password=hunter2",
        "postgresql://ann@HOST/shop?hunter2=password",
        "postgresql://ann@HOST/shop?sslmode=hunter2",
        "postgresql://ann:a@hunter2@HOST/shop",
        "postgresql://ann:hunter2/shop",
        "postgresql:/ann:hunter2@HOST/shop",
        "postgresql:///ann:hunter2@HOST/shop",
        "postgersql://ann:hunter2@HOST/shop",
        "ann:hunter2@HOST/shop",
        "user=ann password=hunter2",
        "sqlite://ann:hunter2@/shop.db",
        "sqlite:///ann:hunter2@shop.db",
    ],
)
def test_no_password_is_shown(ordrec, table, url, closed_port, caplog):
    caplog.set_level(logging.DEBUG)
    url = url.replace("HOST", f"127.0.0.1:{closed_port}")
    shown = [
        ordrec.error("convert", url, "--query", ALL, "-o", "new.h5"),
        ordrec.error("convert", ALL, "--query", url, "-o", "new.h5"),
        ordrec.error("convert", url, "-o", "new.h5"),
        ordrec.error("train", url),
        ordrec.error("eval", url),
    ]
    for source, options in [(url, {"query": ALL}), (url, {}), (table, {"items": url})]:
        with pytest.raises(OrdrecError) as caught:
            load_ratings(source, **options)
        shown += traceback.format_exception(caught.value)
        assert caught.value.__context__ is None
    assert "hunter2" not in "".join([*shown, caplog.text])


class OtherDialect(SQLiteDialect_pysqlite):
    """Stands for another package's driver, which quotes its password and begins transactions."""

    supports_statement_cache = False

    def create_connect_args(self, url):
        if url.query["pwd"] != "hunter2":
            raise RuntimeError(f"Refused {url.query['pwd']}")
        return [url.database], {}


def test_any_installed_driver_is_used_and_nothing_is_committed(ordrec, shop, table, monkeypatch):
    monkeypatch.setitem(registry.impls, "other", lambda: OtherDialect)
    url = "other:///shop.db?pwd=hunter2"
    assert len(databases.Database(url).read("DELETE FROM reviews RETURNING *").columns) == 3
    assert contents(url, query=ALL) == contents(table)
    monkeypatch.setitem(sys.modules, "MySQLdb", None)
    for source, query, output, words in [
        (url, ALL, "shop.db", "also an input"),
        (f"{url}-b", ALL, "new.h5", "Refused ***"),
        (url, "SELECT hunter2", "new.h5", "no such column: ***"),
        ("mysql://ann:hunter2@/shop", ALL, "new.h5", "'MySQLdb', which is not installed"),
        ("nosuch://ann:hunter2@/shop", ALL, "new.h5", "no driver"),
    ]:
        said = ordrec.error("convert", source, "--query", query, "-o", output)
        assert words in said
        assert "hunter2" not in said


def test_a_closed_port_is_named_as_the_cause(closed_port):
    with pytest.raises(OrdrecError, match=r"Cannot connect.*refused"):
        load_ratings(f"postgresql://ann:hunter2@127.0.0.1:{closed_port}/shop", query=ALL)


@pytest.mark.parametrize("kind", ["csv", "gzip", "jsonl", "parquet"])
def test_standard_input_gives_what_the_file_does(ordrec, table, kind):
    arrow, packed = pyarrow.csv.read_csv(table), io.BytesIO()
    parquet.write_table(arrow, packed)
    content = {
        "csv": table.read_bytes(),
        "gzip": gzip.compress(table.read_bytes()),
        "jsonl": "\n".join(map(json.dumps, arrow.to_pylist())).encode(),
        "parquet": packed.getvalue(),
    }[kind]
    result = CliRunner().invoke(main, ["convert", "-", "-o", "piped.h5"], input=content)
    assert result.exit_code == 0, result.output
    assert contents("piped.h5") == contents(table) == contents(io.BytesIO(content))


def test_empty_input_is_refused(ordrec):
    assert "standard input" in ordrec.error("convert", "-", "-o", "piped.h5")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/stdin")
def test_the_file_behind_standard_input_is_not_replaced(table):
    command = [sys.executable, "-m", "ordrec_cli", "convert", "-", "-o", table]
    with table.open("rb") as file:
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert "also an input" in done.stderr
    assert table.read_text().startswith("user,item")


@pytest.mark.skipif(os.environ.get("TEST_STORE") != "postgres", reason="make test-postgres runs it")
def test_postgres_keeps_types_changes_nothing_and_shows_no_password():
    import psycopg
    from postgres import PASSWORD, running_postgres

    with running_postgres() as server:
        url = server.new_database()
        with psycopg.connect(url) as connection:
            connection.execute(
                "CREATE SEQUENCE counter; CREATE TABLE reviews AS SELECT "
                "md5((n / 5)::text)::uuid AS user_id, n % 7 AS item, (n % 5 + 0.5)::numeric(2, 1) "
                "AS rating, to_timestamp(1e9 + n) AS time FROM generate_series(0, 49) n"
            )
        for query in [
            "DELETE FROM reviews RETURNING *",
            "WITH gone AS (DELETE FROM reviews RETURNING *) SELECT * FROM gone",
            "SELECT 1; COMMIT; DROP TABLE reviews; COMMIT",
            "SELECT nextval('counter')",
            "SELECT set_config('transaction_read_only', 'off', true), nextval('counter')",
        ]:
            with pytest.raises(OrdrecError, match="Cannot run"):
                load_ratings(url, query=query)
        data = load_ratings(url, query=f"{ALL} WHERE item % 1 = 0;", split="none")
        assert (len(data.users), len(data.items), len(data.train)) == (10, 7, 50)
        assert data.scale.labels == ("0.5", "1.5", "2.5", "3.5", "4.5")
        assert sorted(data.train.columns.times) == [1e9 + n for n in range(50)]
        for slip in (url.replace("ordrec:", "ordrec:x"), url.replace("ordrec:", "ordrec;x:")):
            with pytest.raises(OrdrecError, match="authentication failed") as caught:
                load_ratings(slip, query=ALL)
            assert PASSWORD not in "".join(traceback.format_exception(caught.value))
