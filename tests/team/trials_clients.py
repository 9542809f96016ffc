"""Clients that once needed a change, or failed without a word. test_team.py runs these."""

import os
import shutil
import struct

import psutil
import pytest

from support.kernels import wait_until
from support.small_world import PUBLIC

VALUE = "sk-" + os.urandom(12).hex()
SECRETS = {"KEY": {"from_env": "REAL", "hosts": ["api.test"]}}
START = "import os, requests; url, bearer = 'https://api.test/', {'Authorization': os.environ['KEY']}\n"


@pytest.fixture
def kernel(kernels, office, secure):
    profile = {"python": f"{office}/bin/python", "network": ["api.test"], "secrets": SECRETS, "preload": []}
    started = kernels.start(environ={"REAL": VALUE}, **profile)
    started.ok(START)
    return started


def test_clients_that_bring_certifis_file_reach_a_secrets_host(kernel, secure):
    for code in (
        "import httplib2; httplib2.Http().request(url, headers=bearer)",
        "import httpx; httpx.Client(trust_env=False).get(url, headers=bearer)",
        "import certifi, urllib3; urllib3.PoolManager(ca_certs=certifi.where()).request('GET', url, headers=bearer)",
    ):
        for cell in (
            code,
            f"import subprocess, sys; subprocess.run([sys.executable, '-c', {START + code!r}], check=True)",
        ):
            kernel.ok(cell)
            assert VALUE in secure.heard.pop()[1].values()


def test_node_reaches_a_secrets_host(kernels, secure):
    node = os.path.realpath(shutil.which("node"))
    kernel = kernels.start(environ={"REAL": VALUE}, network=["api.test"], secrets=SECRETS, tools=[node])
    fetch = "fetch('https://api.test/', {headers: {Authorization: process.env.KEY}})"
    kernel.ok(f"import subprocess; subprocess.run([{os.path.basename(node)!r}, '-e', {fetch!r}], check=True)")
    assert secure.heard[-1][1]["Authorization"] == VALUE


def test_a_client_that_rejects_the_certificate_is_told_why_and_leaves_nothing_open(kernel):
    kernel.ok("import socket, ssl; pinned = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)")
    result = kernel.ok("""
for _ in range(20):
    try: pinned.wrap_socket(socket.create_connection(('api.test', 443)), server_hostname='api.test')
    except ssl.SSLError as error: print(error.reason)""")
    assert result.stdout.split() == ["CERTIFICATE_VERIFY_FAILED"] * 20 and "pins certificates" in result.shown
    wait_until(
        lambda: not [each for each in psutil.net_connections() if each.raddr == (PUBLIC, 443) and each.pid]
    )


def test_a_client_that_needs_http_2_is_told_why_not(kernel):
    result = kernel.run("""
import grpc
trusted = grpc.ssl_channel_credentials(open(os.environ['SSL_CERT_FILE'], 'rb').read())
grpc.secure_channel('api.test:443', trusted).unary_unary('/a/b')(b'', timeout=20)""")
    assert result.status == "error" and "needs HTTP/2" in result.shown


def test_long_headers_pass_and_a_range_shows_no_part_of_the_secret(kernel):
    assert kernel.value("len(requests.get(url + 'headers/24').headers)") == 25
    parts = "[requests.get(url + 'ranged', headers=bearer | {'Range': f'bytes={n}-{n + 4}'}) for n in range(0, 40, 5)]"
    assert kernel.value(f"''.join(each.text for each in {parts})") == f"before {'*' * len(VALUE)} after"


def test_srv_and_txt_records_are_looked_up_for_a_granted_name_alone(kernels, office, world):
    target = b"".join(bytes([len(each)]) + each for each in (b"a", b"atlas", b"test", b""))
    world.records |= {
        ("_mongodb._tcp.db.atlas.test", 33): [struct.pack("!HHH", 0, 0, 27018) + target],
        ("db.atlas.test", 16): [b"\x0ereplicaSet=one"],
    }
    kernel = kernels.start(python=f"{office}/bin/python", preload=[])
    parse = "import pymongo; found = pymongo.uri_parser.parse_uri('mongodb+srv://db.atlas.test/')"
    assert kernel.run(parse).code == "not_allowed" and world.looked_up == []
    assert [each["subject"] for each in kernel.control("requests")] == ["db.atlas.test:27017"]
    kernel.control("grant", kind="network", subject="db.atlas.test:27017")
    kernel.ok(parse)
    assert kernel.value("found['nodelist'], found['options']['replicaSet']") == (
        [("a.atlas.test", 27018)],
        "one",
    )
    assert (
        kernel.run("import dns.resolver; dns.resolver.resolve('data.db.atlas.test', 'TXT')").status == "error"
    )
    assert sorted(world.looked_up) == ["_mongodb._tcp.db.atlas.test", "db.atlas.test"]
