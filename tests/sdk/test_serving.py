"""What a program on another machine may and may not do, and how tenants are kept apart."""

import json
import os
import re
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from cellwall import Sandbox
from cellwall.client.server import Server
from cellwall.model.tenants import read_tenants
from cellwall.store.cleanup import clean
from server.rest import OPERATIONS, http
from support.kernels import cellwall, unshared, wait_until
from support.served import served

TOKEN = "0123456789abcdef"


def test_tenants_have_their_own_caps_and_see_nothing_of_each_other(tmp_path, refused, own_home):
    caps = {"max_sandboxes": 1, "ceilings": {"memory": "1GiB"}, "profile": {"env": {"TEAM": "bo"}}}
    with (
        served(tmp_path, ada={"remote_grants": "limit"}, bo=caps) as server,
        Sandbox.create(preload=[]) as local,
    ):
        ada, bo = (
            Sandbox.create(preload=[], ask=True, output_limit="1KiB", **server.of(name))
            for name in ("ada", "bo")
        )
        (artifact,) = ada.run_code("x = 1; open('a.txt', 'w').write('private')\n%store x").artifacts
        saved = ada.checkpoint("adas")
        assert [each.sandbox_id for each in Sandbox.list(**server.of("bo"))] == [bo.sandbox_id]
        assert [each.sandbox_id for each in Sandbox.list()] == [local.sandbox_id]
        ids = {
            "sandbox": ada.sandbox_id,
            "checkpoint": saved.id,
            "sha256": artifact.sha256,
            "pid": "1",
            "port": "1",
            "library": "none",
        }

        def answer(tenant, method, route):
            with http() as client:
                headers = {"Authorization": f"token {server.tokens[tenant]}"}
                return client.request(method, f"{server.url}cellwall/v1{route}", headers=headers)

        for method, template in OPERATIONS:
            if "{" in template or (method == "GET" and template != "/openapi.yaml"):
                told = answer(
                    "bo", method, re.sub(r"\{(\w+)\}", lambda name: ids.get(name[1], "a.txt"), template)
                )
                assert told.status_code in (400, 404) or "{" not in template or "preview" in template, (
                    template
                )
                assert not any(each in told.text for each in ("adas", "private", "a.txt"))
        for route in ("/checkpoints", "/artifacts", f"/artifacts/{artifact.sha256}"):
            assert re.search("adas|a.txt|private", answer("ada", "GET", route).text)
        for attempt in (lambda: bo.restore(saved), lambda: Sandbox.create(saved, **server.of("bo"))):
            with refused("checkpoint_not_found") as caught:
                attempt()
            assert "adas" not in caught.value.message
        assert (
            bo.run_code(f"%restore {saved.id}").error
            and bo.run_code("%store -r x\nx").error.name == "NameError"
        )
        assert bo.commands.run("echo $TEAM").stdout == "bo\n" and bo.get_info().profile["memory"] == 1 << 30
        for attempt, code in (
            (bo.fork, "too_many_sandboxes"),
            (lambda: Sandbox.create(memory="2GiB", **server.of("bo")), "invalid_argument"),
        ):
            with refused(code):
                attempt()
        asked = {each: each.run_code("print('x' * 1500)").requests[0] for each in (ada, bo)}
        with refused("not_allowed", "remote_grants"):
            bo.allow(asked[bo])
        ada.revoke(ada.allow(asked[ada]))
        ada.kill()
        with unshared(own_home):
            clean(own_home, 86400)
        with Sandbox.create(saved, **server.of("ada")) as again:
            assert again.run_code("x").text == "1"


def test_it_serves_nothing_but_cellwalls_routes_and_only_for_a_token(one_tenant, refused):
    with http() as client:
        token = one_tenant.tokens["ada"]
        for path in (
            "api/kernels",
            "api/contents",
            "api/terminals",
            "api/sessions",
            "login",
            "",
            "cellwall/v1/artifacts/a/save",
        ):
            for method in ("GET", "POST"):
                assert (
                    client.request(
                        method, one_tenant.url + path, headers={"Authorization": f"token {token}"}
                    ).status_code
                    == 404
                )
        route = f"{one_tenant.url}cellwall/v1/sandboxes"
        assert client.get(route, headers={"Authorization": f"Bearer {token}"}).ok
        assert client.get(route, params={"token": token}).status_code == client.get(route).status_code == 403
    with refused("not_allowed", "refused the token"):
        Sandbox.list(url=one_tenant.url, token="wröng")
    with refused("invalid_argument", "only the routes"):
        Sandbox.list(url=one_tenant.url + "elsewhere", token=token)
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    with refused("backend_unavailable", "cannot be reached"):
        Sandbox.list(url=f"http://127.0.0.1:{port}")


@pytest.mark.remote
def test_a_remote_caller_names_nothing_of_the_hosts(where, refused, folder):
    names = {
        "python": "/bin/sh",
        "mounts": {"/data": str(folder)},
        "share": "folder",
        "outputs": "folder",
        "secrets": {"KEY": {"from_env": "HOME", "hosts": ["example.invalid"]}},
        "network": ["example.invalid"],
        "packages": "any",
    }
    if where is None:  # The control.
        with Sandbox.create(preload=[], mounts=names["mounts"]) as sandbox:
            assert sandbox.files.exists("/data")
        return
    for key, value in names.items():
        with refused("not_allowed", f"may not set {key}"):
            Sandbox.create(**{key: value})


def test_the_policy_can_let_a_remote_caller_name_a_path(policy, tmp_path):
    policy(remote_settings="Mounts")
    (data := tmp_path / "data").mkdir()
    with served(tmp_path, ada={}) as server:
        assert Sandbox.create(preload=[], mounts={"/data": data}, **server.of("ada")).files.exists("/data")


def test_a_dropped_or_repeated_request_never_runs_a_cell_twice(one_tenant, refused):
    sandbox, address = Sandbox.create(preload=[], **one_tenant.of("ada")), urlsplit(one_tenant.url)
    sandbox.run_code("runs = 0")
    repeats = []

    def relay(listener):
        """Passes a request on, and for a cell loses the answer and then sends it again, as a proxy may."""
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                with near, near.makefile("rb") as reader:
                    head = b"".join(iter(reader.readline, b"\r\n"))
                    size = re.search(rb"Content-Length: (\d+)", head)
                    request = head + b"Connection: close\r\n\r\n" + reader.read(int(size[1]) if size else 0)
                    answers = []
                    for _ in range(1 + (b"/execute" in head)):
                        with socket.create_connection((address.hostname, address.port)) as far:
                            far.sendall(request)
                            answers.append(far.makefile("rb").read())
                    repeats.extend(answers[1:])
                    near.sendall(answers[0] if len(answers) == 1 else b"")

    with sandbox, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}{address.path}"
        joined = Sandbox.connect(sandbox.sandbox_id, url=url, token=one_tenant.tokens["ada"])
        with refused("backend_unavailable", "not sent again"):
            joined.run_code("runs += 1")
        assert len(repeats) == 1 and b" 409 " in repeats[0] and sandbox.run_code("runs").text == "1"


def test_the_typescript_example_runs(one_tenant, tmp_path):
    root = Path(__file__).parents[2]
    version = json.loads((root / "labextension/package-lock.json").read_text())["packages"][
        "node_modules/typescript"
    ]["version"]
    tsc = ["npx", "--yes", "--prefer-offline", f"--package=typescript@{version}", "tsc"]
    subprocess.run([*tsc, "--project", root / "examples/typescript", "--outDir", tmp_path], check=True)
    variables = os.environ | {"CELLWALL_URL": one_tenant.url, "CELLWALL_TOKEN": one_tenant.tokens["ada"]}
    printed = subprocess.check_output(
        ["node", tmp_path / "examples/typescript/client.mjs"], env=variables, text=True
    )
    assert printed == "total: 42\n3 sales.csv\n"
    wait_until(lambda: Sandbox.list(**one_tenant.of("ada")) == [])


@pytest.mark.parametrize(
    "typed",
    [
        "https://h/user/ada",
        " https://h/user/ada/\n",
        "https://h/user/ada/lab",
        "HTTPS://h/user/ada/cellwall/v1/",
    ],
)
def test_an_address_is_read_as_people_paste_it(typed, refused):
    assert (
        Server.chosen(typed, "t\n")
        == Server.chosen("https://h/user/ada/lab?token=t", None)
        == Server("https://h/user/ada", "t")
    )
    with refused("invalid_argument", "an address such as"):
        Server.chosen(typed.partition("//")[2], "t")


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({}, "names no tenant"),
        ({"../a": TOKEN}, "cannot name a tenant"),
        ({"a": "short"}, "16 or more"),
        ({"a": {"Token": TOKEN}}, "Did you mean 'token'"),
        ({"a": TOKEN, "b": TOKEN}, "one token or one name"),
        ({"a": TOKEN, "A": TOKEN + "0"}, "one token or one name"),
        ({"a": {"token": TOKEN, "storage_quota": 10}}, "reads as 10 bytes"),
        ({"a": {"token": TOKEN, "ceilings": {"memroy": "1g"}}}, "Did you mean 'memory'"),
        ({"a": {"token": TOKEN, "profile": {"cpus": "many"}}}, "cpus"),
        ({"a": {"token": TOKEN, "remote_grants": ["packages"]}}, "Did you mean 'package'"),
    ],
)
def test_a_bad_file_of_tenants_names_its_cause_and_no_token(entries, words, tmp_path, refused):
    (path := tmp_path / "tenants.json").write_text(json.dumps(entries), "utf-16")
    with refused("invalid_argument", words) as caught:
        read_tenants(path)
    assert TOKEN not in caught.value.message


def test_a_weak_token_is_refused(monkeypatch):
    monkeypatch.setenv("CELLWALL_TOKEN", "secret")
    assert "16 or more" in cellwall("serve", check=False).stderr


def test_calls_share_a_connection_and_a_caller_cannot_choose_the_backend(one_tenant, refused):
    login = {"url": one_tenant.url, "token": one_tenant.tokens["ada"]}
    with refused("not_allowed", "may not set backend"):
        Sandbox.create(backend="microvm", **login)

    def own_ports():
        found = psutil.Process().net_connections()
        return {each.laddr.port for each in found if each.raddr and f":{each.raddr.port}" in one_tenant.url}

    with Sandbox.create(preload=[], **login) as sandbox:
        sandbox.get_info()
        before = own_ports()
        for _ in range(5):
            assert sandbox.run_code("1").text == "1" and sandbox.files.list() == []
            assert before and own_ports() <= before
