"""A database that both the host and a sandbox use loses nobody's rows."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from support.kernels import cellwall, cellwall_json
from support.projects import pending

COUNT = "db.execute('select count(*) from t').fetchone()[0]"
CONNECT = "import sqlite3; db = sqlite3.connect('a.db')"
COMMIT = "db.executemany('insert into t values (?)', [('cell',)] * 500); db.commit()"


def rows(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        return dict(db.execute("select who, count(*) from t group by who"))


@pytest.fixture
def host(folder):
    with closing(sqlite3.connect(folder / "a.db", isolation_level=None)) as db:
        db.executescript("pragma journal_mode=wal; create table t (who)")
        yield db


@pytest.mark.microvm
@pytest.mark.parametrize("writable", [[], ["**"]], ids=["pending", "granted"])
@pytest.mark.parametrize("stays_open", [False, True], ids=["reopened", "kept open"])
def test_each_cell_sees_what_the_host_has_committed(kernels, host, folder, writable, stays_open):
    (kernel := kernels.start(writable=writable)).ok(CONNECT)
    for count in range(1, 6):
        host.execute("insert into t values ('host')")
        assert kernel.value(COUNT if stays_open else f"{CONNECT}; n = {COUNT}; db.close(); n") == count
    assert pending(folder) == {}


@pytest.mark.parametrize("ending", ["pass", "db.close()"])
def test_a_commit_waits_while_the_host_has_the_database_open(kernels, host, folder, ending, tmp_path):
    host.execute("select * from t").fetchall()
    kernel = kernels.start(writable=["*.db"])
    assert "has that database open" in kernel.ok(f"{CONNECT}; {COMMIT}; {ending}").shown
    host.execute("insert into t values ('host')")
    assert kernel.run(f"{CONNECT}; {COUNT}").code == "not_allowed"
    host.close()
    kernel.shut_down()
    assert rows(folder / "a.db") == {"host": 1}
    assert any(each["conflict"] for each in cellwall_json("changes", cwd=folder))
    cellwall("changes", "apply", "a.db", cwd=folder)
    assert rows(shutil.copytree(folder, tmp_path / "copy") / "a.db") == {"cell": 500}
    cellwall("changes", "revert", cwd=folder)
    assert rows(folder / "a.db") == {"host": 1}


def test_a_commit_is_applied_once_the_host_has_closed_the_database(kernels, host, folder):
    host.execute("pragma wal_checkpoint(truncate)")
    kernel = kernels.start(writable=["*.db"])
    kernel.ok(f"{CONNECT}; {COMMIT}")
    host.close()
    kernel.ok("pass")
    assert rows(folder / "a.db") == {"cell": 500}
    kernel.ok(COMMIT)  # The host's last connection has removed the log that this one has open.
    assert rows(folder / "a.db") == {"cell": 1000} and kernel.value(COUNT) == 1000


def test_two_kernels_never_write_one_database_at_once(kernels):
    first, second = kernels.start(), kernels.start(notebook="other.ipynb")
    first.ok(f"{CONNECT}; db.execute('create table t (who)'); {COMMIT}\n%hibernate")
    assert second.value(f"{CONNECT}; {COUNT}") == 500
    assert "Another kernel has 'a.db' open" in second.run(COMMIT).traceback
    second.ok("db.close()")
    first.ok("db.close()")
    assert second.value(f"{CONNECT}; {COMMIT}; {COUNT}") == 1000


def test_an_open_databases_artifact_has_every_committed_row_and_no_other(kernel, tmp_path):
    kernel.ok(f"{CONNECT}; db.executescript('pragma journal_mode=wal; create table t (who)')")
    for count in (500, 1000):
        spill = "db.execute('pragma cache_size=1'); db.executemany('insert into t values (?)', [('x' * 999,)] * 999)"
        (artifact,) = kernel.ok(f"db.rollback(); {COMMIT}; {spill}").own["artifacts"]
        cellwall("artifacts", "save", artifact["sha256"], copy := tmp_path / f"{count}.db")
        assert (artifact["path"], rows(copy)) == ("a.db", {"cell": count})
