"""The gate, against servers and names of the test's own. test_gate.py runs these."""

import asyncio
import hashlib
import json
import os
import socket
import threading
import urllib.request
from pathlib import Path

import psutil
import pytest

from cellwall import SandboxError
from cellwall.model.rules import rules_of
from cellwall.services.gate.client import GateProcess
from support import servers
from support.kernels import STOCK, cellwall_json, wait_until
from support.projects import allow, asked, card, click, open_page
from support.reuse import Runs
from support.small_world import BLOCK, PRIVATE, PUBLIC, Site
from support.traces import children_running

CSV = "a,b\n1,2\n"
GET = "import urllib.request\ndef get(url): return urllib.request.urlopen(url).read().decode()\n"


def gates(kernel):
    return children_running(kernel.pid, "cellwall.services.gate.process")


def logged(destination):
    return [each for each in cellwall_json("log", "--event", "network") if each["destination"] == destination]


def test_usual_clients_work_unchanged_once_a_host_is_allowed(kernel, plain, secure):
    kernel.ok(GET + "import aiohttp, httpx, pandas, requests; x = 41")
    refused = kernel.run("requests.get('https://api.test/')")
    assert "no network access to api.test:443" in refused.traceback
    assert (asked(refused), gates(kernel)) == ([("network", "api.test")], [])
    assert "no network" in kernel.ok("%sandbox").shown
    allow(kernel, refused)
    kernel.ok(
        "async def fetch(url):\n async with aiohttp.ClientSession() as s, s.get(url) as r: return await r.text()"
    )
    for call in (
        "get(URL)",
        "requests.get(URL).text",
        "httpx.get(URL).text",
        "await fetch(URL)",
        "pandas.read_csv(URL).to_csv(index=False)",
    ):
        for scheme in ("http", "https"):
            assert kernel.value(call.replace("URL", f"'{scheme}://API.test/x.csv'")) == CSV, call
    for command in ("curl -sS", "wget -qO-"):
        assert kernel.ok(f"!{command} https://api.test/x.csv").stdout.split() == CSV.split()
    assert (kernel.value("x"), len(gates(kernel))) == (41, 1)
    shown = kernel.ok("%sandbox").shown
    assert "network to api.test only" in shown and "no network" not in shown
    assert sum(each["connections"] for each in logged("api.test:443")) == 7
    assert {*logged("api.test:80")[0]["addresses"]} == {PUBLIC}


@pytest.mark.thorough
def test_huggingface_hub_downloads_once_its_hub_is_open(kernel, world, secure):
    cell = "from huggingface_hub import hf_hub_download as get; open(get('org/model', 'config.json')).read()"
    refused = kernel.run(cell)
    (request,) = [each for each in refused.own["requests"] if each["kind"] == "network"]
    assert request["subject"] == "huggingface.co"
    kernel.control("answer", request=request["id"], answer="yes")
    # In this namespace, that name is the test's own server.
    world.names["huggingface.co"] = PUBLIC
    assert kernel.value(cell) == CSV


def test_what_is_not_granted_is_named_and_asked_for_and_never_looked_up(kernels, world, plain):
    stock = kernels.start(STOCK)
    assert stock.value(GET + "get('http://control.test/')") == CSV and "control.test" in world.looked_up
    world.looked_up.clear(), plain.heard.clear()
    kernel = kernels.start(network=["open.test:81"])
    kernel.ok(GET + "import socket")
    with Site("127.0.0.1", 0) as local:
        for code, subject in {
            "get('http://secret-data.test/')": "secret-data.test",
            "get('http://open.test:8080/')": "open.test:8080",
            "socket.socket().connect(('db.test', 5432))": "db.test:5432",
            f"get('http://{PRIVATE}:8000/')": f"{PRIVATE}:8000",
            f"get('http://localhost:{local.port}/')": f"127.0.0.1:{local.port}",
        }.items():
            result = kernel.run(code)
            assert subject in result.traceback and asked(result) == [("network", subject)]
        assert local.heard == []
    result = kernel.run("!curl -sS http://shell.test:8443/")
    assert result.code == "not_allowed"
    assert "shell.test" in result.stdout and asked(result) == [("network", "shell.test:8443")]
    assert (world.looked_up, plain.heard) == ([], [])
    assert logged("secret-data.test:80")[0]["refused"] == 1


@pytest.mark.microvm
def test_with_a_page_a_connection_waits_and_nothing_is_looked_up_before_the_yes(kernel, world, plain):
    open_page(kernel).ok(GET + "import subprocess")
    for code, subject in {
        "get('http://first.test/')": "first.test",
        "subprocess.getoutput('curl -sS http://second.test/') + '\\n'": "second.test",
    }.items():
        running = kernel.submit(code)
        card(kernel)
        assert subject not in world.looked_up
        assert click(kernel) == ("network", subject)
        assert kernel.finish(running).value.split() == CSV.split()
    running = kernel.submit("try: get('http://third.test/')\nexcept OSError: print('offline')")
    click(kernel, "no")
    assert (kernel.finish(running).stdout, "third.test" in world.looked_up) == ("offline\n", False)


def test_a_cell_whose_program_gave_up_waiting_does_not_pass_for_whole(kernel, world, plain):
    fetch = (
        "import subprocess, time; subprocess.run('timeout 2 curl -s http://{}.test/', shell=True)\n".format
    )
    assert open_page(kernel).run(fetch("first")).code == "not_allowed"
    running = kernel.submit(fetch("second") + "print('gave up', flush=True); time.sleep(60)")
    kernel.printed(running, "gave up")
    assert click(kernel) == ("network", "second.test")
    assert "gave up waiting for second.test" in kernel.finish(running).content["evalue"]


def test_the_host_checks_again_whatever_the_guest_lets_through(world, plain):
    async def answers():
        gate, found = (
            GateProcess({"rules": rules_of(["network:bad.*"]), "secrets": []}, print),
            asyncio.Queue(),
        )
        gate.set_openings([("open.test", 80), ("*.test", 81)])
        for host, port in (("open.test", 80), ("other.test", 80), (PUBLIC, 80), ("bad.test", 81)):
            gate.connect(host, port, found.put_nowait)
            answer = await found.get()
            yield answer.why, answer.sock and answer.sock.close()
        gate.end()

    async def all_answers():
        return [why async for why, _ in answers()]

    assert asyncio.run(all_answers()) == [
        "",
        "it is not granted",
        "it is not granted",
        "the policy forbids 'network:bad.*'",
    ]
    assert set(world.looked_up) == {"open.test"}


def test_a_name_leads_to_no_private_address_unless_that_is_granted_too(kernels, world, plain):
    world.names |= {"intranet.corp.test": PRIVATE, "home.corp.test": "127.0.0.1"}
    kernel = kernels.start(network=["*.corp.test"])
    with Site(PRIVATE, 80) as private, Site("127.0.0.1", 80) as local:
        assert kernel.value(GET + "get('http://www.corp.test/')") == CSV
        assert asked(kernel.run("get('http://corp.test/')")) == [("network", "corp.test")]
        moved = kernel.run("get('http://www.corp.test/go/http://elsewhere.test/')")
        assert asked(moved) == [("network", "elsewhere.test")]
        assert "a loopback address" in kernel.run("get('http://home.corp.test/')").shown
        refused = kernel.run("get('http://www.corp.test/go/http://intranet.corp.test/')")
        assert f"it leads to a private address, {PRIVATE}" in refused.shown
        assert (asked(refused), private.heard, local.heard) == (
            [("network", f"intranet.corp.test:80@{PRIVATE}")],
            [],
            [],
        )
        allow(kernel, refused)
        assert kernel.value("get('http://intranet.corp.test/')") == CSV
        allow(kernel, kernel.run(f"get('http://{PRIVATE}/')"))
        assert kernel.value(f"get('http://intranet.corp.test/'), get('http://{PRIVATE}/')") == (CSV, CSV)
        assert (
            kernel.ok(f"!curl -sS http://{PRIVATE}/; wget -qO- http://10-11-12-13.sandbox/").stdout.split()
            == CSV.split() * 2
        )
        # The same name, once it leads elsewhere.
        world.names["www.corp.test"] = "127.0.0.1"
        assert (kernel.run("get('http://www.corp.test/')").status, local.heard) == ("error", [])


def test_with_a_page_a_private_address_takes_one_answer_and_another_asks_again(kernels, world):
    world.names["wiki.corp.test"], kernel = PRIVATE, kernels.start(network=["wiki.corp.test"])
    open_page(kernel).ok(GET)
    for address in (PRIVATE, "127.0.0.1"):
        world.names["wiki.corp.test"] = address
        with Site(address, 80) as site:
            running = kernel.submit("get('http://wiki.corp.test/')")
            assert f"wiki.corp.test:80 leads to {address}" in card(kernel)["title"] and site.heard == []
            assert click(kernel) == ("network", f"wiki.corp.test:80@{address}")
            assert kernel.finish(running).value.split() == CSV.split()
            assert kernel.value("get('http://wiki.corp.test/')") == CSV


def test_a_granted_loopback_port_is_the_hosts_but_never_jupyters(kernel, world):
    with Site("127.0.0.1", 0) as local, Site(PUBLIC, 0) as jupyter:
        own = kernel.value(
            GET
            + "import http.server as h, threading; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
            "threading.Thread(target=s.serve_forever).start(); open('own', 'w').write('guest'); s.server_port"
        )
        kernel.control("grant", kind="network", subject=f"localhost:{local.port}")
        kernel.control("grant", kind="network", subject=f"lab.test:{jupyter.port}")
        cell = f"get('http://localhost:{own}/own'), get('http://127.0.0.1:{local.port}/'), get('http://lab.test:{jupyter.port}/')"
        assert kernel.value(cell) == ("guest", CSV, CSV)
        (folder := Path(os.environ["JUPYTER_RUNTIME_DIR"])).mkdir(exist_ok=True)
        (record := folder / "jpserver-gate.json").write_text(
            json.dumps({"pid": os.getpid(), "port": jupyter.port})
        )
        try:
            assert "the port of a Jupyter server" in kernel.run(cell).shown
            refused = kernel.run(f"get('http://127.0.0.1:{jupyter.port}/')")
            assert asked(refused) == [] and "the port of a Jupyter server" in refused.shown
            with pytest.raises(SandboxError, match="Jupyter"):
                kernel.control("grant", kind="network", subject=f"127.0.0.1:{jupyter.port}")
        finally:
            record.unlink()
        assert len(jupyter.heard) == 1


@pytest.fixture
def postgresql(tmp_path):
    with servers.postgresql(tmp_path, PRIVATE, "host all all 0.0.0.0/0 trust"):
        yield


@pytest.mark.microvm
def test_psycopg_reaches_postgresql_by_name_through_steps_and_a_sleep(kernels, world, postgresql):
    world.names["db.corp.test"], kernel = PRIVATE, kernels.start(steps=5)
    connect = (
        "import psycopg; db = psycopg.connect('postgresql://analyst@db.corp.test/postgres', autocommit=True)"
    )
    for subject in ("db.corp.test:5432", f"db.corp.test:5432@{PRIVATE}"):
        refused = kernel.run(connect)
        assert asked(refused) == [("network", subject)]
        allow(kernel, refused)
    kernel.ok(connect + "; db.execute('create table t as select generate_series(1, 50000) n')")
    kernel.ok("%checkpoint connected")
    count = "len(db.execute('select * from t').fetchall())"
    assert kernel.value(count) == 50000
    kernel.control("steps", settled=True)
    for move in ("%hibernate", "%restore connected"):
        kernel.ok(move)
        assert kernel.run(count).content["ename"] == "OperationalError"
        assert kernel.value(f"{connect}; {count}") == 50000
    # libpq by itself, with no Python between it and the name.
    assert (
        kernel.value("psycopg.pq.PGconn.connect(b'host=db.corp.test user=analyst dbname=postgres').status")
        == 0
    )


def test_an_undo_says_what_was_sent(create, plain):
    with create(network=["api.test"], steps=5) as sandbox:
        sandbox.run_code(GET)
        assert sandbox.run_code("get('http://api.test/')").error is None
        assert sandbox.undo().sent_to == ["api.test:80"]
        assert sandbox.run_code("len(get('http://api.test/'))").text == "8"


def test_an_undo_sends_nothing_again(kernels, plain, folder):
    kernel, fetch = kernels.start(network=["api.test"], steps=5), "get('http://api.test/')"
    cells = (f"{GET}text = {fetch}", f"import os\nif os.path.exists('flag.txt'): {fetch}", "del text")
    for request in [kernel.submit(cell) for cell in cells]:
        assert kernel.finish(request).status == "ok"
    (folder / "flag.txt").write_text("")
    kernel.ok("%undo")
    assert (kernel.value("text"), len(plain.heard)) == (CSV, 1)


def test_a_cell_that_used_the_network_is_reused_only_if_it_is_marked(kernels, plain):
    run, fetch = Runs(kernels), "text = get('http://api.test/')"
    _, again = (run(GET, fetch, "text", network=["api.test"]) for _ in range(2))
    assert (again.count, len(plain.heard)) == (1, 2) and again.reason.startswith("it used the network")
    for last in ("text", "text[:]"):
        marked = run(GET, f"# cellwall: reuse\n{fetch}", last, network=["api.test"])
    assert (marked.count, marked.value, len(plain.heard)) == (2, CSV, 3)


def test_a_withdrawn_grant_closes_its_connections_and_no_restore_opens_them(kernel, plain):
    grant = kernel.control("grant", kind="network", subject="api.test")
    kernel.ok(GET + "import sys; stream = urllib.request.urlopen('http://api.test/drip')\n%checkpoint open")
    reading = kernel.submit("print('reading', flush=True); stream.read()")
    kernel.printed(reading, "reading")
    kernel.control("revoke", grant=grant["id"])
    cut = kernel.finish(reading)
    assert cut.content["ename"] == "ConnectionResetError" and "its grant was withdrawn" in cut.shown
    assert gates(kernel) == []
    for move in ("pass", "%restore open"):
        kernel.ok(move)
        assert kernel.run("get('http://api.test/')").status == "error"
    assert len(plain.heard) == 1


@pytest.mark.microvm
def test_bytes_arrive_whole_both_ways_and_a_half_close_passes(kernels, plain):
    def echo_at_the_end():
        with listener.accept()[0] as connection, connection.makefile("rb") as incoming:
            connection.sendall(incoming.read()[::-1])

    with socket.create_server((PUBLIC, 0)) as listener:
        threading.Thread(target=echo_at_the_end, daemon=True).start()
        port = listener.getsockname()[1]
        kernel = kernels.start(network=["files.test", f"echo.test:{port}"])
        assert kernel.value(
            f"import os, socket; data, s = os.urandom(3 << 20), socket.create_connection(('echo.test', {port}))\n"
            "s.sendall(data); s.shutdown(socket.SHUT_WR); s.makefile('rb').read() == data[::-1]"
        )
    assert kernel.value(
        GET + "urllib.request.urlopen('http://files.test/megabytes/8').read() == bytes(range(256)) * 4096 * 8"
    )


DOWNLOADING = """
import hashlib, threading
outcomes, stop = [], threading.Event()
def download():
    while not stop.is_set():
        try:
            outcomes.append(hashlib.md5(urllib.request.urlopen("http://files.test/megabytes/4").read()).hexdigest())
        except OSError as error:
            outcomes.append("cut")
for thread in (threads := [threading.Thread(target=download) for _ in range(3)]): thread.start()
def after(count):
    import time
    count += len(outcomes)
    while len(outcomes) < count: time.sleep(0.01)
    return set(outcomes), outcomes[-1]
"""


@pytest.mark.microvm
@pytest.mark.thorough
def test_downloads_go_on_through_a_checkpoint_and_fail_cleanly_after_a_restore(kernels, plain, thorough):
    kernel, whole = (
        kernels.start(network=["files.test"], network_limit="1TiB"),
        hashlib.md5(BLOCK * 4).hexdigest(),
    )
    kernel.ok(GET + DOWNLOADING)
    for _ in range(8 if thorough else 2):
        assert kernel.value("%checkpoint busy\nafter(4)") == ({whole}, whole)
    for _ in range(8 if thorough else 1):
        seen, last = kernel.value("%checkpoint busy\n%restore busy\nafter(8)")
        assert (seen - {"cut"}, last) == ({whole}, whole)


def test_connections_and_bytes_are_bounded(kernels, plain):
    kernel = kernels.start(network=["api.test"], network_limit="4MiB")
    kernel.ok(GET + "import socket; many = [socket.create_connection(('api.test', 80)) for _ in range(130)]")

    def connected():
        return sum(each.raddr == (PUBLIC, 80) for each in psutil.Process(kernel.pid).net_connections())

    wait_until(lambda: connected() == 100)
    kernel.ok("many[-1].send(b'GET / HTTP/1.0\\r\\n\\r\\n')")
    assert (connected(), plain.heard) == (100, [])
    assert kernel.value("for each in many[:-1]: each.close()\nmany[-1].recv(12)") == b"HTTP/1.1 200"
    download = "len(urllib.request.urlopen('http://api.test/megabytes/6').read())"
    cut = kernel.run(download)
    assert cut.status == "error" and "network_limit" in cut.shown
    assert asked(cut) == [("limit", "network_limit=8 MiB")]
    assert kernel.run("get('http://api.test/')").error is None
    kernel.control("grant", kind="limit", subject="network_limit=1GiB")
    assert kernel.value(download) == 6 * len(BLOCK)


@pytest.mark.thorough
def test_a_transfer_keeps_the_kernel_awake(kernels, plain):
    kernel = kernels.start(network=["api.test"])
    kernel.ok(
        GET
        + "import threading; got = []; threading.Thread(target=lambda: got.append(get('http://api.test/drip'))).start()"
    )
    kernel.control("set_idle_timeout", timeout=2)
    wait_until(lambda: kernel.control("info")["background_load"] is not None)
    assert kernel.state == "idle"
    plain.go_on.set()
    wait_until(lambda: kernel.state == "hibernated")
    assert gates(kernel) == []
    assert kernel.value("got[0][:11], get('http://api.test/')") == ("data: first", CSV)


@pytest.mark.microvm
def test_a_forwarded_port_reaches_a_server_in_the_guest(create):
    serve = "import http.server as h, threading; threading.Thread(target=h.ThreadingHTTPServer(('127.0.0.1', 8000), h.SimpleHTTPRequestHandler).serve_forever).start()"
    with create() as sandbox:
        sandbox.files.write("page", BLOCK * 2)
        with sandbox.forward(8000) as address:
            with pytest.raises(OSError):
                urllib.request.urlopen(f"{address.url}/page")
            assert sandbox.run_code(serve).error is None
            assert address.host.startswith("127.") and address.host != "127.0.0.1"
            for move in (lambda: None, sandbox.pause):
                move()
                assert urllib.request.urlopen(f"{address.url}/page").read() == BLOCK * 2
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with pytest.raises(SandboxError, match="not a port"):
            sandbox.forward(70000)
