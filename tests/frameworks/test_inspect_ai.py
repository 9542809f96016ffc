"""Inspect's own checks of a sandbox environment, and an evaluation with a scripted model."""

import asyncio

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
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


@pytest.mark.thorough
def test_an_evaluation_gets_a_sandbox_with_its_samples_files_and_ends_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    # Without a count of its own, the scripted model would download a tokenizer.
    usage = {"usage": inspect_ai.model.ModelUsage()}
    said = [
        ModelOutput.for_tool_call("mockllm", "bash", {"command": "hostname; cat flag.txt"}).model_copy(
            update=usage
        ),
        ModelOutput.from_content("mockllm", "found").model_copy(update=usage),
    ]
    task = inspect_ai.Task(
        [Sample("Look.", target="found", files={"flag.txt": "the flag"})],
        solver=[use_tools(bash()), generate()],
        scorer=includes(),
        sandbox=SandboxEnvironmentSpec("cellwall", CellwallConfig(preload=[], metadata={"test": "inspect"})),
    )
    model = get_model("mockllm/model", custom_outputs=said)
    (log,) = inspect_ai.eval(task, model, log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error
    assert [each.text for each in log.samples[0].messages if each.role == "tool"] == ["sandbox\nthe flag"]
    assert Sandbox.list(metadata={"test": "inspect"}) == []
