"""Secrets, against servers of the test's own. test_gate.py runs these."""

import base64
import os

import psutil
import pytest

from cellwall import SandboxError
from cellwall.services.gate.authority import Authority
from cellwall.store.checkpoints.checkpoints import Checkpoints
from support.kernels import cellwall
from support.projects import click, open_page
from support.small_world import PUBLIC, Site
from support.traces import children

VALUE = "sk-" + os.urandom(12).hex()
PROFILE = {
    "network": ["api.test", "other.test", "api.test:8443"],
    "secrets": {"KEY": {"from_env": "REAL_KEY", "hosts": ["api.test", "api.test:8443"]}},
}
START = "import os, requests; key = os.environ['KEY']; bearer = {'Authorization': 'Bearer ' + key}\n"


@pytest.fixture
def kernel(kernels):
    started = kernels.start(environ={"REAL_KEY": VALUE}, env={"PLAIN": "control-" + VALUE[::-1]}, **PROFILE)
    started.ok(START)
    return started


def sent(site):
    return site.heard[-1][1].get("Authorization")


@pytest.mark.microvm
def test_only_its_own_hosts_get_the_value_and_only_in_headers_over_tls(kernel, plain, secure):
    placeholder = kernel.value("key")
    assert VALUE not in placeholder
    kernel.ok(
        "session = requests.Session()\nfor _ in range(2): session.post('https://api.test/?k=' + key, key, headers=bearer)"
    )
    assert (sent(secure), secure.heard[-1][::2]) == (
        f"Bearer {VALUE}",
        (f"/?k={placeholder}", placeholder.encode()),
    )
    kernel.ok("session.get('https://api.test/', auth=('me', key))")
    assert sent(secure) == "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()
    for command in ("curl -sS -H", "wget -qO- --header"):
        kernel.ok(f'!{command} "Authorization: $KEY" https://api.test/')
        assert secure.heard.pop()[1]["Authorization"] == VALUE
    for site, url in ((secure, "https://other.test/"), (plain, "http://api.test/")):
        kernel.ok(f"requests.get({url!r}, headers=bearer)")
        assert sent(site) == f"Bearer {placeholder}"
    issuer = "import socket, ssl\nssl.create_default_context().wrap_socket(socket.create_connection((H, 443)), server_hostname=H).getpeercert()['issuer']"
    assert kernel.value(issuer.replace("H", "'api.test'")) != kernel.value(
        issuer.replace("H", "'other.test'")
    )
    kernel.ok("%hibernate")
    assert kernel.value("session.get('https://api.test/', headers=bearer).status_code") == 200
    assert sent(secure) == f"Bearer {VALUE}"


def test_another_host_in_the_request_and_an_untrusted_server_get_nothing(kernel, secure):
    kernel.ok(
        "import http.client\ndef ask(method, target, **more):\n c = http.client.HTTPSConnection('api.test'); c.request(method, target, headers=bearer | more); return c.getresponse().status"
    )
    for call in (
        "ask('GET', '/', Host='other.test')",
        "ask('GET', 'https://other.test/', Host='api.test')",
        "ask('TRACE', '/')",
    ):
        assert kernel.value(call) == 403
    assert secure.heard == []
    assert kernel.value("ask('GET', '/')") == 200
    with Site(PUBLIC, 8443, Authority(os.urandom(32))) as impostor:
        result = kernel.ok("requests.get('https://api.test:8443/', headers=bearer).status_code")
        assert (result.value, impostor.heard) == (502, [])
        assert "certificate was not accepted" in result.shown


def test_replies_stream_and_an_echo_is_masked_and_the_value_is_nowhere(kernel, secure, own_home, tmp_path):
    stars = "*" * len(VALUE)
    assert (
        kernel.value(
            "r = requests.get('https://api.test/echo', headers=bearer); r.json()[0], r.headers['X-Echo']"
        )
        == (f"Bearer {stars}",) * 2
    )
    basic, plain = kernel.value("requests.get('https://api.test/echo', auth=('me', key)).json()")
    assert (basic.rstrip("*="), plain) == ("Basic ", f"me:{stars}")
    # The server sends its second part only once the first has arrived.
    first = "pieces = requests.get('https://api.test/events', headers=bearer, stream=True).iter_content(None); next(pieces)"
    assert kernel.value(first) == b"data: first\n\n"
    secure.go_on.set()
    assert kernel.value("b''.join(pieces).decode()") == f"Bearer {stars}"
    store, control = Checkpoints(own_home), ("control-" + VALUE[::-1]).encode()
    (empty := tmp_path / "snapshot").mkdir()
    snapshot = store.unpack(store.find(None, kernel.control("checkpoint")["id"]), empty)
    memory = b"".join(each.read_bytes() for each in snapshot.iterdir())
    assert control in memory and VALUE.encode() not in memory
    log = cellwall("log", "--json").stdout
    assert '"KEY": 1' in log
    commands = [
        psutil.Process(kernel.pid).cmdline(),
        *children(kernel.pid, "cmdline", recursive=True).values(),
    ]
    stored = [each.read_bytes() for each in own_home.path.rglob("*.json*") if each.is_file()]
    assert VALUE not in f"{log} {kernel.control('info')} {kernel.ok('%sandbox').shown} {stored} {commands}"


def test_the_sdk_takes_a_value_or_a_file_and_a_fork_goes_on_using_it(create, secure, folder, tmp_path):
    with create(network=["api.test"], secrets={"KEY": {"value": VALUE, "hosts": "api.test"}}) as sandbox:
        sandbox.run_code(START + "import httpx; client = httpx.Client(headers=bearer)")
        assert VALUE not in str(sandbox.get_info().profile)
        with sandbox.fork()[0] as fork:
            assert fork.run_code("client.get('https://api.test/').status_code").text == "200"
    assert sent(secure) == f"Bearer {VALUE}"
    for path in (folder / "note.txt", tmp_path / "note.txt"):
        path.write_text("\ufeffin-a-file\r\n")
    with create(network=["api.test"], secrets={"KEY": {"from_file": path, "hosts": ["api.test"]}}) as sandbox:
        sandbox.run_code(START + "requests.get('https://api.test/', headers=bearer)")
    assert sent(secure) == "Bearer in-a-file"
    for source, problem in (
        ({"from_file": folder / "note.txt"}, "would be shared"),
        ({"from_env": "UNSET"}, "no variable UNSET"),
    ):
        with pytest.raises(SandboxError, match=problem):
            create(share="folder", secrets={"KEY": source | {"hosts": ["api.test"]}})


def test_a_variable_that_looks_like_a_credential_is_given_only_as_a_secret(kernels, secure):
    kernel = open_page(kernels.start(environ={"KEY": VALUE}, network=["api.test", "other.test"]))
    running = kernel.submit(START + "requests.get('https://api.test/', headers=bearer); key")
    click(kernel, host="api.test")
    assert VALUE not in (placeholder := kernel.finish(running).value) and sent(secure) == f"Bearer {VALUE}"
    kernel.ok("requests.get('https://other.test/', headers=bearer)")
    assert sent(secure) == f"Bearer {placeholder}"
    (grant,) = kernel.control("grants")
    kernel.control("revoke", grant=grant["id"])
    kernel.ok("requests.get('https://api.test/', headers=bearer)")
    assert sent(secure) == f"Bearer {placeholder}" and kernel.value("'KEY' in dict(os.environ)") is False
