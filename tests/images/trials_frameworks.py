"""Inspect, Harbor and the OpenAI Agents SDK on a task's own image, each with a scripted model."""

import asyncio
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cellwall import Sandbox
from support.images import MIRROR
from support.inspecting import evaluate, tool_answers
from support.online_images import BASE, WITH_PYTHON
from support.projects import write


def test_inspect_builds_a_tasks_dockerfile_and_its_tools_work_there(mirror, folder, monkeypatch):
    write(folder, {"Dockerfile": f"FROM {BASE}\nRUN useradd -m ada\nUSER ada\nWORKDIR /home/ada/task"})
    edit = {"command": "str_replace", "path": "/home/ada/task/flag.txt", "old_str": "the", "new_str": "new"}
    log = evaluate(
        folder,
        monkeypatch,
        "cellwall",
        ("bash", {"command": "whoami; pwd; cat flag.txt"}),
        ("text_editor", edit),
        ("bash_session", {"action": "type_submit", "input": "cat /home/ada/task/flag.txt"}),
    )
    first, _, last = tool_answers(log)
    assert first == "ada\n/home/ada/task\nthe flag" and "new flag" in last


def test_inspect_takes_one_service_and_refuses_more(mirror, folder, monkeypatch):
    service = f"image: '{BASE}', working_dir: /srv, environment: {{A: b}}, command: 'sleep 1234'"
    write(folder, {"compose.yaml": f"services:\n  default: {{{service}}}\n"})
    log = evaluate(
        folder, monkeypatch, "cellwall", ("bash", {"command": "echo $A $PWD $(pgrep -cx sleep); ls"})
    )
    assert tool_answers(log) == ["b /srv 1\nflag.txt\n"]
    write(folder, {"compose.yaml": f"services:\n  default: {{{service}}}\n  db: {{image: b}}\n"})
    assert "it has default, db" in evaluate(folder, monkeypatch, "cellwall").error.message


def test_inspects_own_checks_all_pass(mirror, folder):
    from inspect_ai.util._sandbox import self_check

    from cellwall.integrations.inspect_ai import CellwallEnvironment

    async def check_all():
        write(folder, {"Dockerfile": f"FROM {BASE}\nRUN useradd -m ada\nUSER ada\nWORKDIR /home/ada"})
        (environment,) = (
            await CellwallEnvironment.sample_init("checks", str(folder / "Dockerfile"), {})
        ).values()
        async with environment.sandbox:
            for name in self_check.__all__:
                print(name)
                await getattr(self_check, name)(environment)

    assert len(self_check.__all__) > 30
    asyncio.run(check_all())


@pytest.mark.parametrize("profile", [{"image": BASE}, {"preload": []}], ids=["image", "sealed"])
def test_an_openai_agent_runs_commands_types_in_a_terminal_and_resumes(mirror, profile, tmp_path):
    from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
    from agents.sandbox.entries import File
    from agents.sandbox.snapshot import LocalSnapshotSpec
    from agents.testing.model import ScriptedModel, assistant_message, function_call

    from agents import RunConfig, Runner
    from cellwall.integrations.openai_agents import CellwallSandboxClient

    client = CellwallSandboxClient(**profile, metadata={"test": "openai"})
    manifest = Manifest(entries={"flag.txt": File(content=b"plum")})
    command = function_call("exec_command", {"cmd": "hostname; pwd; cat flag.txt"}, call_id="1")
    agent = SandboxAgent(
        name="reader",
        model=ScriptedModel([[command], [assistant_message("done")]]),
        default_manifest=manifest,
    )
    snapshot = LocalSnapshotSpec(base_path=tmp_path)
    config = RunConfig(sandbox=SandboxRunConfig(client=client, snapshot=snapshot), tracing_disabled=True)
    result = asyncio.run(Runner.run(agent, "Look.", run_config=config))
    assert "sandbox\n/workspace\nplum" in result.new_items[1].output and result.final_output == "done"

    async def directly():
        async with await client.create(manifest=manifest, snapshot=snapshot) as session:
            asking = await session.pty_exec_start(
                "read x; test -t 1 && echo $x >typed", tty=True, yield_time_s=0.3
            )
            ended = await session.pty_write_stdin(session_id=asking.process_id, chars="hi\n", yield_time_s=20)
            assert (ended.exit_code, ended.process_id) == (0, None)
            if "image" in profile:
                assert (await session.exec("whoami", user="nobody")).stdout == b"nobody\n"
        state = client.serialize_session_state((await client.delete(session)).state)
        async with await client.resume(client.deserialize_session_state(state)) as session:
            assert (await session.read("typed")).read() == b"hi\n"
        await client.delete(session)

    asyncio.run(directly())
    assert Sandbox.list(metadata={"test": "openai"}) == []


class ScriptedModel(BaseHTTPRequestHandler):
    """It speaks OpenAI's protocol, and types the server's `keys` for Harbor's Terminus."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        commands = [{"keystrokes": self.server.keys, "duration": 1}]
        said = json.dumps({"analysis": "", "plan": "", "commands": commands, "task_complete": True})
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": said}}
        usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 1)
        body = json.dumps(
            {"id": "1", "object": "chat.completion", "model": "scripted", "choices": [choice], "usage": usage}
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


def test_harbor_scores_a_task_by_what_its_agent_did(mirror, folder, tmp_path):
    task = {
        "instruction.md": "Write the answer.",
        "task.toml": 'version = "1.0"\n[environment]\nmemory_mb = 1024\n',
        "environment/Dockerfile": f"{WITH_PYTHON}WORKDIR /app\nCOPY question .\n",
        "environment/question": "6*7",
        "tests/test.sh": "#!/bin/bash\ngrep -qx 42 /app/answer && echo 1 >/logs/verifier/reward.txt || echo 0 >/logs/verifier/reward.txt",
    }
    write(folder, task)
    model = HTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    command = [f"{os.environ['CELLWALL_TEST_HARBOR']}/bin/harbor", "run", "--path", folder, "--yes"]
    command += ["--env", "cellwall.integrations.harbor:CellwallEnvironment", "--ek", f"network={MIRROR}"]
    command += [
        "--agent",
        "terminus-2",
        "--model",
        "openai/scripted",
        "--ak",
        "record_terminal_session=false",
    ]
    command += ["--ak", f"api_base=http://127.0.0.1:{model.server_port}"]
    variables = {"OPENAI_API_KEY": "none", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HARBOR_TELEMETRY": "off"}
    for reward, model.keys in ((1, "echo $(($(cat question))) >answer\n"), (0, "true\n")):
        jobs, home = tmp_path / f"jobs-{reward}", {"HOME": str(tmp_path)}
        subprocess.run(
            [*command, "--jobs-dir", jobs], env=os.environ | variables | home, check=True, timeout=280
        )
        result = json.loads(next(jobs.glob("*/*/result.json")).read_text())
        assert result["exception_info"] is None and result["verifier_result"]["rewards"] == {"reward": reward}
    model.shutdown()
