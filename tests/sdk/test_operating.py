"""What the operator of a server needs: its health, its metrics, new tenants, and a log out of users' reach."""

import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

from cellwall import Sandbox
from server.rest import http
from support.kernels import wait_until
from support.served import served

OPERATOR = "operator-0123456789abcdef"


def get(server, path, token=None):
    with http() as client:
        return client.get(server.url + path, headers={"Authorization": f"Bearer {token}"} if token else {})


def test_health_is_open_to_all_and_metrics_to_the_operator_alone(tmp_path, own_home, monkeypatch):
    monkeypatch.setenv("CELLWALL_METRICS_TOKEN", OPERATOR)
    with served(tmp_path, "x", ada={}, bo={}) as server:
        assert get(server, "healthz").json() == {"status": "ok"}
        assert [get(server, "metrics", each).status_code for each in (None, server.tokens["ada"])] == [
            403,
            403,
        ]
        assert get(server, "cellwall/v1/sandboxes", OPERATOR).status_code == 403
        Sandbox.create(preload=[], **server.of("ada")).run_code("1")

        def cells():
            families = text_string_to_metric_families(get(server, "metrics", OPERATOR).text)
            samples = (
                each for family in families for each in family.samples if each.name == "cellwall_cells_total"
            )
            return {each.labels["tenant"]: each.value for each in samples if each.labels["status"] == "ok"}

        wait_until(lambda: cells() == {"ada-x": 1, "bo-x": 0})
        assert "token" not in server.log.read_text().split("403")[0].lower()


def test_sighup_reads_the_tenants_again_and_a_bad_file_changes_nothing(tmp_path, own_home, refused):
    def change_to(text, said):
        (tmp_path / "tenants.json").write_text(text)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: said in server.log.read_text())

    with served(tmp_path, "x", ada={}, bo={}) as server:
        sandbox, old = Sandbox.create(preload=[], **server.of("ada")), server.of("bo")
        change_to('{"ada-x": ', "stay as they were")
        assert Sandbox.list(**old) == []
        del server.tokens["bo"]
        server.tokens["cy"] = "c" * 16
        change_to(
            json.dumps({"ada-x": {"token": server.tokens["ada"], "max_sandboxes": 1}, "cy": "c" * 16}),
            "read again",
        )
        assert (sandbox.run_code("6 * 7").text, Sandbox.list(**server.of("cy"))) == ("42", [])
        with refused("not_allowed", "refused the token"):
            Sandbox.list(**old)
        with refused("too_many_sandboxes", "max_sandboxes"):
            Sandbox.create(preload=[], **server.of("ada"))


def test_the_audit_log_also_goes_to_syslog_whole_and_even_if_the_users_file_is_spoilt(
    tmp_path_factory, own_home, policy
):
    policy(audit_syslog=(path := f"{tmp_path_factory.mktemp('log')}/s"))
    (own_home.logs / "audit.jsonl").mkdir()
    code, heard = f"x = '{'é' * 2000}'", []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog, ThreadPoolExecutor(1) as pool:
        syslog.bind(path)
        syslog.settimeout(120)

        def listen():
            while not heard or '"cell_finished"' not in heard[-1]:
                heard.append(syslog.recv(8192).decode())

        listening = pool.submit(listen)
        with Sandbox.create(preload=[]) as sandbox:
            sandbox.run_code(code)
            listening.result()
    assert all(each.startswith("<86>cellwall[") for each in heard)
    parts = [found[1] for each in heard if (found := re.search(r"\]: [12]/2 (.*)", each))]
    assert json.loads("".join(parts))["code"] == code
