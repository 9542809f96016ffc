"""One machine with several Unix users, and a store that they share. test_team.py runs these."""

import json
import os
import socket

import psutil
import pytest
import requests
import websocket

from support import accounts, servers
from support.kernels import wait_until
from support.office import AWS, DATABASE, KEYS, NETWORK, PASSWORD, POSTGRES, S3, only_these_keys
from support.small_world import PRIVATE, PUBLIC


@pytest.fixture(scope="module")
def machine(office, whole_world):
    if "0          0 4294967295" not in open("/proc/self/uid_map").read():  # noqa: SIM115
        (pytest.fail if os.environ.get("CI") else pytest.skip)("only root can act as other users")
    with accounts.machine(office, whole_world.authority.certificate) as made:
        made.fill("--for", "@analysts")
        made.set_policy(shared_store=str(made.store))
        yield made


def test_users_share_a_store_that_they_cannot_change_and_no_hash_seed(machine):
    seeds = {user: machine.cell(user, "hash('text')") for user in accounts.USERS}
    assert len(set(map(int, seeds.values()))) == 3
    for user in ("ada", "bo"):
        assert machine.used_by(user)[0] < 30e6 and machine.used_by(user)[1] < 200
    # One who was given no template makes their own, and still no image.
    assert machine.used_by("cy")[0] > 30e6 and machine.used_by("cy")[1] < 200
    writable = machine.run("bo", "find", machine.store, "-writable", "-not", "-type", "l", check=False).stdout
    assert writable.split() == [f"{machine.store}/pins"]
    (adas,) = machine.store.glob(f"templates/*.{accounts.USERS['ada']}/pages.img")
    pin = next(
        each for each in (machine.store / "pins").iterdir() if each.stat().st_uid == accounts.USERS["ada"]
    )
    for user, command, works in (
        ("ada", ("head", "-c0", adas), True),
        ("bo", ("head", "-c0", adas), False),
        ("bo", ("rm", "-f", pin), False),
    ):
        assert (machine.run(user, *command, check=False).returncode == 0) == works
    (opened := machine.top / "open").mkdir()
    opened.chmod(0o777)
    assert (
        "others can write"
        in machine.run(None, "cellwall", "setup", "--shared", opened / "store", check=False).stderr
    )


def test_the_administrators_clean_up_spares_what_a_checkpoint_needs(machine):
    program = "from cellwall import Sandbox\nwith Sandbox.create() as s: s.run_code('x = 41'); print(s.checkpoint('kept').id)"
    saved = machine.run("ada", "python", "-c", program).stdout.strip()
    (before,) = (machine.store / "images").iterdir()
    (added := next(machine.office.glob("lib/python3.12/site-packages")) / "added.py").write_text("")
    try:
        machine.fill("--for", "ada")
        for user in accounts.USERS:
            if user != "bo":
                assert machine.cell(user, "import added; 1") == "1"
                machine.run(user, "cellwall", "gc")
        machine.run("bo", "rm", "-r", ".local")
        for pin in (machine.store / "pins").iterdir():
            if pin.stat().st_uid == accounts.USERS["bo"]:
                pin.unlink()
        machine.fill()
        assert before.exists() and machine.cell("ada", "x + 1", checkpoint=saved) == "42"
        machine.run("ada", "cellwall", "checkpoints", "delete", saved)
        machine.run("ada", "cellwall", "gc")
        machine.fill()
        assert not before.exists() and machine.cell("ada", "import added; 1") == "1"
    finally:
        added.unlink()


class Hub:
    URL, TOKEN = "http://127.0.0.1:8000", os.urandom(16).hex()

    def call(self, method, path, /, **body):
        return requests.request(
            method, self.URL + path, headers={"Authorization": f"token {self.TOKEN}"}, json=body
        )

    def kernel_of(self, user):
        self.call("POST", f"/hub/api/users/{user}/server")
        wait_until(lambda: self.call("GET", f"/hub/api/users/{user}").json()["server"])
        session = {"path": "a.ipynb", "type": "notebook", "kernel": {"name": "sandboxed-python"}}
        kernel = self.call("POST", f"/user/{user}/api/sessions", **session).json()["kernel"]["id"]
        address = f"ws://127.0.0.1:8000/user/{user}/api/kernels/{kernel}/channels"
        return websocket.create_connection(address, 120, header={"Authorization": f"token {self.TOKEN}"})


def shown_by(kernel, code):
    header = {
        "msg_id": (own := os.urandom(8).hex()),
        "msg_type": "execute_request",
        "session": "s",
        "version": "5.3",
    }
    request = {
        "header": header,
        "parent_header": {},
        "metadata": {},
        "content": {"code": code, "silent": False},
    }
    kernel.send(json.dumps(request | {"channel": "shell"}))
    shown = []
    while True:
        message = json.loads(kernel.recv())
        if message["parent_header"].get("msg_id") == own and message["msg_type"] != "execute_input":
            if message["content"].get("execution_state") == "idle":
                return json.dumps(shown)
            shown.append(message["content"])


@pytest.mark.thorough
def test_two_analysts_on_a_jupyterhub_behind_a_proxy(machine, world, s3, database, secure, tmp_path):
    """docs/guide-server.md describes this machine."""
    world.names |= {"api.partner.test": None, "proxy.corp.test": PRIVATE}
    allow = [f"network:{S3}", f"network:{DATABASE}:5432", "network:api.partner.test", "package:tabulate"]
    machine.set_policy(shared_store=str(machine.store), allow=allow, audit_syslog=f"{machine.top}/log")
    machine.fill("--for", "@analysts")
    settings = {"network": [*NETWORK, "api.partner.test"], "secrets": {"LAKE": AWS, "PGPASSWORD": POSTGRES}}
    (machine.top / "etc/jupyter/jupyter_config.json").write_text(json.dumps({"SandboxProvisioner": settings}))
    key, proxy = (
        next(iter(KEYS)),
        {"HTTPS_PROXY": "http://team:proxy-password@proxy.corp.test:3128", "NO_PROXY": ".corp.test"},
    )
    variables = machine.variables | only_these_keys(key) | proxy | {"DB_PASSWORD": PASSWORD}
    config = {
        "JupyterHub": {
            "ip": "127.0.0.1",
            "authenticator_class": "dummy",
            "services": [{"name": "test", "api_token": Hub.TOKEN}],
            "load_roles": [
                {
                    "name": "test",
                    "services": ["test"],
                    "scopes": ["admin:servers", "access:servers", "read:users"],
                }
            ],
        },
        "Authenticator": {"allowed_users": ["ada", "bo"]},
        "Spawner": {"environment": variables, "http_timeout": 120},
    }
    (tmp_path / "hub.json").write_text(json.dumps(config))
    hub, syslog, seeds = Hub(), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), set()
    syslog.bind(f"{machine.top}/log")
    os.chmod(machine.top / "log", 0o666)
    with (
        syslog,
        servers.running(["cat"], tmp_path / "syslog", lambda: True, stdin=syslog),
        servers.squid(tmp_path, PRIVATE, "team", "proxy-password", {"api.partner.test": PUBLIC}),
        servers.running(
            ["jupyterhub", "-f", "hub.json"],
            tmp_path / "hub.log",
            lambda: servers.listens(("127.0.0.1", 8081)),
            15,
            cwd=tmp_path,
            env=machine.variables,
        ),
    ):
        wait_until(lambda: servers.listens(("127.0.0.1", 8000)) and hub.call("GET", "/hub/api/users/ada").ok)
        for user in ("ada", "bo"):
            kernel = hub.kernel_of(user)
            for code, expected in {
                "import boto3; boto3.client('s3').get_object(Bucket='data', Key='note')['Body'].read()": "b'data'",
                f"import psycopg; psycopg.connect('host={DATABASE} user=analyst dbname=postgres').execute('select 6 * 7').fetchone()": "(42,)",
                "import requests; requests.get('https://api.partner.test').status_code": "200",
                "requests.get('https://paste.test')": "set by this machine's administrator",
            }.items():
                assert expected in shown_by(kernel, code)
            everything = shown_by(kernel, "import os; print(dict(os.environ))")
            assert "CELLWALL" in everything and not any(
                each in everything for each in (KEYS[key], PASSWORD[-16:], "proxy-password")
            )
            seeds.add(shown_by(kernel, "hash('text')"))
            print(user, machine.used_by(user))
            assert len(hub.call("GET", f"/user/{user}/cellwall/v1/sandboxes").json()) == 1
            kernel.close()
            hub.call("DELETE", f"/hub/api/users/{user}/server")
            wait_until(
                lambda uid=accounts.USERS[user]: (
                    not any(
                        each.info["uids"].real == uid
                        for each in psutil.process_iter(["uids"])
                        if each.status() != "zombie"
                    )
                )
            )
        assert len(seeds) == 2
        assert all(f'"hub_user": "{user}"' in (tmp_path / "syslog").read_text() for user in ("ada", "bo"))
