"""`postgres` secrets, against a real server that needs SCRAM and TLS. test_team.py runs these."""

import os

import pytest

from cellwall.services.gate.authority import Authority
from support.office import DATABASE, NETWORK, PASSWORD, POSTGRES
from support.searching import places_with
from support.servers import POSTGRESQL

URL = f"postgresql://analyst@{DATABASE}/postgres"
WHO = "select current_user::text, ssl from pg_stat_ssl where pid = pg_backend_pid()"


@pytest.fixture
def start(kernels, office, database):
    def start(environ=None, **options):
        profile = {"python": f"{office}/bin/python", "preload": [], "tools": [f"{POSTGRESQL}/psql"]}
        secrets = {"PGPASSWORD": POSTGRES | options}
        kernel = kernels.start(environ=environ or {}, network=NETWORK, secrets=secrets, **profile)
        kernel.ok("import os, psycopg")
        return kernel

    return start


def test_psycopg_sqlalchemy_and_psql_log_in_without_the_password(start):
    kernel = start()
    for options in (
        "",
        "sslmode=disable",
        "sslmode=verify-full&sslrootcert=system",
        "sslmode=require&sslnegotiation=direct",
    ):
        assert kernel.value(f"psycopg.connect('{URL}?{options}').execute({WHO!r}).fetchone()") == (
            "analyst",
            True,
        )
    kernel.ok(f"""
import pandas as pd, sqlalchemy
engine = sqlalchemy.create_engine('postgresql+psycopg://analyst:' + os.environ['PGPASSWORD'] + '@{DATABASE}/postgres')
pd.DataFrame({{'n': range(20000)}}).to_sql('numbers', engine)""")
    assert kernel.value("int(pd.read_sql('select n from numbers', engine).n.sum())") == sum(range(20000))
    assert kernel.ok(f"!psql {URL} -Atc 'select count(*) from numbers'").stdout.split() == ["20000"]
    kernel.ok(
        f"import threading; db = psycopg.connect('{URL}'); threading.Timer(0.5, db.cancel_safe).start()"
    )
    assert "QueryCanceled" in kernel.run("db.execute('select pg_sleep(30)')").traceback
    assert places_with(PASSWORD[-16:], kernel) == []
    assert places_with(kernel.value("os.environ['PGPASSWORD']"), kernel)


def test_it_logs_in_as_no_other_user_and_says_what_the_server_said(start):
    kernel = start()
    assert "only for the user analyst" in kernel.run(f"psycopg.connect('{URL}?user=postgres')").traceback
    assert (
        'database "absent" does not exist' in kernel.run(f"psycopg.connect('{URL}?dbname=absent')").traceback
    )
    twice = b"\0\3\0\0user\0analyst\0user\0postgres\0\0"
    kernel.ok(f"import socket; s = socket.create_connection(('{DATABASE}', 5432)); first = {twice}")
    assert b"only for the user" in kernel.value(
        "s.sendall((len(first) + 4).to_bytes(4) + first) or s.recv(999)"
    )
    wrong = start({"DB_PASSWORD": "outdated"})
    assert "password authentication failed" in wrong.run(f"psycopg.connect('{URL}')").traceback


def test_a_server_that_is_not_trusted_is_sent_nothing(start, world, tmp_path):
    for authority, works in ((Authority(os.urandom(32)), False), (world.authority, True)):
        (tmp_path / "root.crt").write_text(authority.certificate)
        result = start(sslrootcert=str(tmp_path / "root.crt")).run(f"psycopg.connect('{URL}')")
        assert result.status == "ok" if works else "certificate was not accepted" in result.traceback
