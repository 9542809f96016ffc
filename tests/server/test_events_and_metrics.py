"""What the server tells its event bus and Prometheus."""

import json
from contextlib import closing

import pytest
import websocket
from prometheus_client.parser import text_string_to_metric_families

from cellwall_server.events import SCHEMA_ID
from server.rest import running_server
from support.kernels import PATIENCE, wait_until


def test_changes_are_published_without_the_text_of_cells(server):
    url = f"ws{server.url.removeprefix('http')}api/events/subscribe"
    options = {"header": server.authorization, "timeout": PATIENCE, "http_no_proxy": ["127.0.0.1"]}
    with closing(websocket.create_connection(url, **options)) as bus:
        sandbox = server.start(notebook=server.notebook())
        sandbox.run("open('out.txt', 'w').write('hunter2')\n%checkpoint one")
        saved = sandbox.post("restore", checkpoint="one")["checkpoint"]
        server.ok("PATCH", sandbox.path, {"idle_timeout": None})
        server.ok("PATCH", f"checkpoints/{saved['id']}", {"name": "two"})
        server.ok("DELETE", f"checkpoints/{saved['id']}")
        sandbox.run("import os; os._exit(1)")
        server.ok("DELETE", sandbox.path)
        events = []
        while not events or events[-1]["event"] != "ended":
            event = json.loads(bus.recv())
            events += [event] * (event["schema_id"] == SCHEMA_ID and event["sandbox"] == sandbox.id)
    assert [each["event"] for each in events if each["event"] not in ("state", "steps", "changes")] == [
        *("started", "cell_started", "artifacts", "checkpoint", "cell_finished", "restored", "settings"),
        *("checkpoint_renamed", "checkpoint_deleted", "cell_started", "lost", "cell_finished", "ended"),
    ]
    assert {"saving", "restoring"} <= {each.get("move") for each in events}
    assert {each["notebook"] for each in events} == {sandbox.notebook}
    assert "hunter2" not in json.dumps(events)


@pytest.mark.thorough
def test_metrics_are_served_with_the_servers_own(own_home, tmp_path):
    def samples():
        families = text_string_to_metric_families(server.jupyter("GET", "metrics").text)
        return {(each.name, *each.labels.values()): each.value for f in families for each in f.samples}

    with running_server(tmp_path) as server:
        awake, asleep = server.start(profile={"output_limit": "1KiB"}), server.start()
        asleep.run("x = 1\n%checkpoint one")
        asleep.post("restore", checkpoint="one", undo=False)
        asleep.post("hibernate")
        awake.run("print('x' * 5000)")
        awake.run("import time; time.sleep(600)", timeout=0.5)
        expected = {
            ("cellwall_sandboxes", "idle"): 1,
            ("cellwall_sandboxes", "hibernated"): 1,
            ("cellwall_sandboxes", "busy"): 0,
            ("cellwall_cells_total", "ok"): 2,
            ("cellwall_cells_total", "error"): 1,
            ("cellwall_cell_seconds_count",): 3,
            ("cellwall_checkpoints_total",): 1,
            ("cellwall_restores_total",): 1,
            ("cellwall_limit_events_total", "cell_timeout"): 1,
            ("cellwall_limit_events_total", "output_limit"): 1,
            ("cellwall_limit_events_total", "memory_limit"): 0,
            ("kernel_currently_running_total", "sandboxed-python"): 2,
        }
        wait_until(lambda: expected.items() <= samples().items())
        assert samples()["cellwall_memory_bytes",] > 10 << 20
