"""Inspect's own checks of a sandbox environment, and an evaluation with a scripted model."""

import asyncio

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, text_editor
from inspect_ai.util import SandboxEnvironmentSpec, SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check

from cellwall import AsyncSandbox, Sandbox
from cellwall.integrations.inspect_ai import CellwallConfig, CellwallEnvironment

NEED_ANOTHER_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.mark.thorough
@pytest.mark.parametrize("name", self_check.__all__)
def test_their_check(name, shared):
    async def check():
        await getattr(self_check, name)(CellwallEnvironment(await AsyncSandbox.connect(shared.sandbox_id)))

    if name in NEED_ANOTHER_USER:
        with pytest.raises(SandboxUserUnsupportedError, match="root"):
            asyncio.run(check())
    else:
        asyncio.run(check())


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Has a scripted model make these calls of tools, and gives the log."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def run(sandbox, *calls):
        said = [ModelOutput.for_tool_call("mockllm", *each) for each in calls]
        said.append(ModelOutput.from_content("mockllm", "found"))
        # Without a count of its own, the scripted model would download a tokenizer.
        said = [each.model_copy(update={"usage": inspect_ai.model.ModelUsage()}) for each in said]
        task = inspect_ai.Task(
            [Sample("Look.", target="found", files={"flag.txt": "the flag"})],
            solver=[use_tools(bash(), text_editor(), bash_session()), generate()],
            scorer=includes(),
            sandbox=sandbox,
        )
        model = get_model("mockllm/model", custom_outputs=said)
        return inspect_ai.eval(task, model, log_dir=str(tmp_path), display="none")[0]

    return run


@pytest.mark.thorough
def test_an_evaluation_gets_a_sandbox_with_its_samples_files_and_its_tools_and_ends_it(evaluate):
    log = evaluate(
        SandboxEnvironmentSpec("cellwall", CellwallConfig(preload=[], metadata={"test": "inspect"})),
        ("bash", {"command": "hostname; cat flag.txt"}),
        (
            "text_editor",
            {"command": "str_replace", "path": "/workspace/flag.txt", "old_str": "the", "new_str": "new"},
        ),
        ("bash_session", {"action": "type_submit", "input": "cat /workspace/flag.txt"}),
    )
    assert log.status == "success", log.error
    first, _, last = (each.text for each in log.samples[0].messages if each.role == "tool")
    assert first == "sandbox\nthe flag" and "new flag" in last
    assert Sandbox.list(metadata={"test": "inspect"}) == []


def test_a_tasks_dockerfile_is_never_ignored(evaluate, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch")
    log = evaluate("cellwall")
    assert log.status == "error" and "Dockerfile describes a container" in log.error.message
