"""A throw-away PostgreSQL server, which listens only on a socket in its own folder."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

PASSWORD = "hunter-2-secret"


def programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    assert any(found), "Install PostgreSQL, from Debian or conda-forge, with initdb on the PATH."
    return Path([*filter(None, found)][-1]).resolve().parent


class Postgres:
    def __init__(self, folder):
        self.folder, self.numbers, self.account = folder, itertools.count(), {}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # as whom PostgreSQL refuses to run
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        access = ["--username=ordrec", "--pwfile=password", "--auth=scram-sha-256"]
        self.run("initdb", *access, "--encoding=UTF8", "--locale=C", "--no-sync")

    def run(self, program, *words):
        command = [programs() / program, "--pgdata", self.folder / "data", *words]
        env = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
        subprocess.run(command, check=True, cwd=self.folder, env=env, **self.account)

    def start(self):
        # No test cuts the power, and syncing every file after a crash can take minutes.
        settings = f"-c listen_addresses= -k {self.folder} -c fsync=off"
        self.run("pg_ctl", "start", "--silent", "--log=log", "-o", settings)

    def stop(self):
        """As in a crash."""
        self.run("pg_ctl", "stop", "--silent", "--mode=immediate")

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def suspended(self):
        """Its connections stay open, and get no answer."""
        first = psutil.Process(int((self.folder / "data/postmaster.pid").read_text().split()[0]))
        first.suspend()
        others = first.children()
        try:
            for process in others:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in [first, *others]:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make and remove than a database."""
        url = f"postgresql://ordrec:{PASSWORD}@/postgres?host={self.folder}&port=5432"
        name = f"store_{next(self.numbers)}"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}&options=-csearch_path%3D{name}"


@contextmanager
def running_postgres():
    # Not in TMPDIR, which may be closed to other accounts, or too long for a socket's path
    with tempfile.TemporaryDirectory(prefix="ordrec-postgres-", dir="/tmp") as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
