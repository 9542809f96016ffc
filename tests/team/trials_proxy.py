"""Through a real Squid that needs a login. test_team.py runs these."""

import base64
import os
from urllib.parse import quote

import pytest

from support import servers
from support.searching import places_with
from support.small_world import PRIVATE, PUBLIC, Site

PASSWORD = f"p@ss/{os.urandom(8).hex()}"
GET = "import requests\ndef get(url, **options): return requests.get(url, **options).text\n"
CSV = "a,b\n1,2\n"


@pytest.fixture
def proxy(world, tmp_path, monkeypatch):
    """Its log. The host cannot look up `outside.test`, and the proxy can."""
    world.names |= {"outside.test": None, "proxy.test": PRIVATE, "intranet.test": PRIVATE}
    for name in ("HTTPS_PROXY", "http_proxy"):
        monkeypatch.setenv(name, f"http://ada:{quote(PASSWORD, safe='')}@proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "localhost, .near.test")
    with servers.squid(tmp_path, PRIVATE, "ada", PASSWORD, {"outside.test": PUBLIC}) as log:
        yield log


def test_granted_hosts_are_reached_through_the_proxy_whose_login_never_enters(kernels, proxy, plain, secure):
    secrets = {"KEY": {"from_env": "REAL", "hosts": ["outside.test"]}}
    network = ["outside.test", "www.near.test", "blocked.test", "api.test"]
    kernel = kernels.start(environ={"REAL": "real-key"}, network=network, secrets=secrets)
    kernel.ok(GET + "import os; marker = 'findable-' + 'marker'")
    for url in ("http://outside.test/", "https://api.test/", "https://www.near.test/"):
        assert kernel.value(f"get({url!r})") == CSV
    assert kernel.value("get('https://outside.test/', headers={'Key': os.environ['KEY']})") == CSV
    assert secure.heard[-1][1]["Key"] == "real-key" and "Proxy-Authorization" not in plain.heard[0][1]
    assert kernel.value("len(requests.get('http://outside.test/megabytes/8').content)") == 8 << 20
    # Squid's page of error quotes the request's headers.
    assert "Access Denied" in kernel.value("(page := get('http://blocked.test/'))")
    assert kernel.value("requests.request('TRACE', 'http://api.test/').status_code") == 403
    assert "the proxy refused it (status 403)" in kernel.run("get('https://blocked.test/')").shown
    assert kernel.run("os.environ['HTTPS_PROXY']").status == "error"
    for value in (PASSWORD[5:], base64.b64encode(f"ada:{PASSWORD}".encode()).decode()[:20]):
        assert places_with(value, kernel) == []
    assert places_with("findable-marker", kernel)
    log = proxy.read_text()
    assert (
        "GET http://outside.test/ ada" in log and "CONNECT api.test:443 ada" in log and "near.test" not in log
    )


def test_the_gate_still_decides_every_destination(kernels, proxy, plain):
    kernel = kernels.start(network=["intranet.test", "outside.test"])
    kernel.ok(GET)
    with Site(PRIVATE, 80) as private:
        assert "it leads to a private address" in kernel.run("get('http://intranet.test/')").shown
        assert kernel.run("get('http://other.test/')").code == "not_allowed"
        assert "another host" in kernel.value("get('http://outside.test/', headers={'Host': 'other.test'})")
        through = "get('http://other.test/', proxies={'http': 'http://outside.test'})"
        assert "another host" in kernel.value(through)
        assert (private.heard, plain.heard) == ([], [])
    assert "other.test" not in proxy.read_text() and "intranet" not in proxy.read_text()
    assert kernel.value("get('http://outside.test/')") == CSV


def test_a_port_that_the_proxy_does_not_carry_is_reached_directly(kernels, proxy):
    with Site(PUBLIC, 5439):
        kernel = kernels.start(network=["warehouse.test:5439", "outside.test:5439"])
        assert kernel.value(GET + "get('http://warehouse.test:5439/')") == CSV
        assert "the proxy refused it" in kernel.run("get('http://outside.test:5439/')").shown


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("ada:wrong-login@proxy.test:3128", "wants another login"),
        ("http://proxy.test:1", "cannot be reached"),
        ("socks5://proxy.test:3128", "only http:// works"),
        ("http://ada:wrong-login/x@proxy.test:3128", "is not a URL"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_named_and_never_passed_by(kernels, proxy, secure, setting, why):
    kernel = kernels.start(environ={"HTTPS_PROXY": setting}, network=["api.test"])
    shown = kernel.run(GET + "get('https://api.test/')").shown
    assert why in shown and "HTTPS_PROXY" in shown and "wrong-login" not in shown and secure.heard == []
