"""Inspect's own checks of a sandbox environment, and an evaluation with a scripted model."""

import asyncio

import pytest
from inspect_ai.util import SandboxEnvironmentSpec, SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check

from cellwall import AsyncSandbox, Sandbox
from cellwall.integrations.inspect_ai import CellwallConfig, CellwallEnvironment
from support.inspecting import evaluate, tool_answers

NEED_ANOTHER_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.mark.thorough
@pytest.mark.parametrize("name", self_check.__all__)
def test_their_check(name, shared):
    async def check():
        await getattr(self_check, name)(CellwallEnvironment(await AsyncSandbox.connect(shared.sandbox_id)))

    if name in NEED_ANOTHER_USER:
        with pytest.raises(SandboxUserUnsupportedError, match="only the user"):
            asyncio.run(check())
    else:
        asyncio.run(check())


@pytest.mark.thorough
def test_an_evaluation_gets_a_sandbox_with_its_samples_files_and_its_tools_and_ends_it(folder, monkeypatch):
    log = evaluate(
        folder,
        monkeypatch,
        SandboxEnvironmentSpec("cellwall", CellwallConfig(preload=[], metadata={"test": "inspect"})),
        ("bash", {"command": "hostname; cat flag.txt"}),
        (
            "text_editor",
            {"command": "str_replace", "path": "/workspace/flag.txt", "old_str": "the", "new_str": "new"},
        ),
        ("bash_session", {"action": "type_submit", "input": "cat /workspace/flag.txt"}),
    )
    first, _, last = tool_answers(log)
    assert first == "sandbox\nthe flag" and "new flag" in last
    assert Sandbox.list(metadata={"test": "inspect"}) == []
