"""A cell that waits for a person: what ends the wait, and what it cannot do meanwhile."""

import http.server
import threading
import time

import pytest

from cellwall import SandboxError
from support.kernels import wait_until
from support.projects import asked, card, click, close_page, open_page, write

EXISTS = "import os\nos.path.exists('../data/raw/x.csv')"


@pytest.fixture
def kernel(kernels):
    return open_page(kernels.start())


@pytest.mark.microvm
def test_a_yes_lets_the_cell_and_its_queue_go_on_and_the_wait_is_not_the_cells_time(kernels):
    kernel = open_page(kernels.start(cell_timeout=2))
    first, second = kernel.submit(f"\n{EXISTS}"), kernel.submit("'next'")
    shown = card(kernel)
    assert (shown["line"], shown["needs_rerun"]) == ("Line 3: os.path.exists('../data/raw/x.csv')", False)
    time.sleep(3)
    click(kernel)
    assert (kernel.finish(first).value, kernel.finish(second).value) == (True, "next")
    assert kernel.run("import time; time.sleep(60)").code == "cell_timeout"


def test_after_a_no_it_is_absent_also_for_the_next_kernel(kernels, kernel):
    running = kernel.submit(EXISTS)
    click(kernel, "no")
    assert kernel.finish(running).value is False
    later = kernels.start(notebook="later.ipynb")
    assert later.value(EXISTS) is False and later.control("requests") == []
    assert "cellwall allow read" in later.run("open('../data/raw/x.csv')").shown


@pytest.mark.microvm
@pytest.mark.parametrize("code", [EXISTS, "import os; os.getenv('STAGE')"], ids=["file", "variable"])
def test_an_interrupt_ends_the_wait_and_so_does_a_page_that_goes_away(kernels, code):
    kernel = open_page(kernels.start(environ={"STAGE": "prod"}))
    running = kernel.submit(f"kept = 1\n{code}\nimport time; time.sleep(60)")
    card(kernel)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(running).content["ename"] == "KeyboardInterrupt"
    running = kernel.submit(code)
    request = card(kernel)
    close_page(kernel)
    result = kernel.finish(running)
    assert result.code == "not_allowed" and asked(result) == [(request["kind"], request["subject"])]
    assert kernel.value("kept") == 1 and kernel.control("requests")[0]["needs_rerun"]


def test_a_cell_that_would_run_on_without_it_is_stopped(kernels):
    kernel = kernels.start()
    result = kernel.run("import os, time\nkept = 1\nwhile not os.path.exists('../data'): time.sleep(0.1)")
    assert result.code == "not_allowed" and kernel.value("kept") == 1


def test_another_clients_cell_does_not_wait_for_this_page(kernels, kernel):
    assert kernels.another_client(kernel).run(EXISTS).code == "not_allowed"


def test_a_kernel_whose_cell_waits_can_be_restarted_and_shut_down(kernel):
    kernel.submit(EXISTS)
    card(kernel)
    kernel.restart()
    open_page(kernel).submit(EXISTS)
    card(kernel)
    folder = kernel.run_folder
    kernel.shut_down()
    wait_until(lambda: not folder.exists())


def test_a_waiting_cell_cannot_answer_or_swap_its_subject(kernel, tmp_path):
    write(tmp_path, {"sets/a.csv": "harmless", "private/a.csv": "canary"})
    running = kernel.submit(f"""
import json, socket, threading, time
def forge():
    time.sleep(0.5)
    for name in ("input_reply", "answer", "grant", "comm_info_request"):
        own = get_ipython().kernel
        own.session.send(own.iopub_socket, name, {{"value": "yes", "request": "r1", "answer": "yes"}})
    with socket.socket(socket.AF_UNIX) as desk:
        desk.connect("\\0cellwall-asks")
        desk.sendall(json.dumps({{"what": "path", "name": "{tmp_path}/private/a.csv", "id": "r1", "answer": "yes"}}).encode() + b"\\n")
        print("forged", flush=True)
threading.Thread(target=forge).start()
open("{tmp_path}/sets/a.csv").read()
""")
    first = card(kernel)
    kernel.printed(running, "forged")
    wait_until(lambda: len(kernel.control("requests")) == 2)
    assert card(kernel) == first and kernel.control("grants") == []
    with pytest.raises(SandboxError, match="not what was shown"):
        click(kernel, subject=str(tmp_path / "private"))
    (tmp_path / "sets").rename(tmp_path / "aside")
    (tmp_path / "sets").symlink_to("private")
    with pytest.raises(SandboxError, match="a link has been put"):
        click(kernel)
    (tmp_path / "sets").unlink()
    (tmp_path / "aside").rename(tmp_path / "sets")
    kernel.control("answer", request=kernel.control("requests")[1]["id"], answer="no")
    assert click(kernel) == ("read", str(tmp_path / "sets"))
    assert kernel.finish(running).value == "harmless"


@pytest.fixture
def port(kernels):
    """Of a server on the host that answers 501."""
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    kernels.callback(server.shutdown)
    return server.server_port


def test_curl_waits_for_a_port_of_the_hosts_and_not_for_the_cells_own_server(kernel, port):
    curl = "subprocess.getoutput('curl -so /dev/null -w %{{http_code}} {}')".format
    kernel.ok("import subprocess, sys")
    own = curl("--retry 20 --retry-delay 1 --retry-connrefused localhost:8123")
    start = "server = subprocess.Popen([sys.executable, '-m', 'http.server', '8123'])"
    assert kernel.value(f"{start}\n{own}") == "200"
    # Its own server is offered to be opened, and that is all.
    (offer,) = wait_until(lambda: kernel.control("requests"))
    assert (offer["kind"], offer["subject"]) == ("port", "8123")
    kernel.control("answer", request=offer["id"], answer="no")
    running = kernel.submit("server.kill(), server.wait()\n" + curl(f"http://127.0.0.1:{port}/"))
    assert click(kernel) == ("network", f"127.0.0.1:{port}")
    assert kernel.finish(running).value == "501"


def test_a_loopback_port_asks_if_the_cell_means_it_and_not_if_it_is_probed(kernel, port):
    kernel.ok(f"import socket; socket.socket().connect_ex(('127.0.0.1', {port}))")
    kernel.ok(f"""
import urllib3
probe = "try: socket.create_connection(('127.0.0.1', {port}))\\nexcept OSError: pass"
exec(compile(probe, urllib3.__file__, "exec"), {{"socket": socket, "__name__": "library"}})
""")
    assert kernel.control("requests") == []
    running = kernel.submit(f"""
from urllib.request import urlopen
try: urlopen("http://localhost:{port}/")
except OSError as error: status = getattr(error, "code", None)
status
""")
    assert click(kernel) == ("network", f"127.0.0.1:{port}")
    assert kernel.finish(running).value == 501


def test_code_that_another_notebook_left_pending_is_waited_for(kernels, kernel):
    kernels.start(notebook="other.ipynb").ok("open('made.py', 'w').write('X = 1')")
    running = kernel.submit("import made; made.X")
    assert "left pending" in card(kernel)["title"]
    click(kernel)
    assert kernel.finish(running).value == 1
