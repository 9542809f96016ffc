"""Pydantic AI's own suite for a workspace backend, and an agent with a scripted model."""

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.workspaces import WorkspaceRef
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from cellwall import Sandbox
from cellwall.integrations.pydantic_ai import PROVIDER, CellwallBackend, CellwallWorkspace

OPTIONS = {"preload": [], "metadata": {"test": "pydantic"}}


@pytest.fixture(autouse=True)
def ended():
    yield
    for info in Sandbox.list(metadata=OPTIONS["metadata"]):
        Sandbox.connect(info.sandbox_id).kill()


@pytest.mark.thorough
class TestTheirSuite(WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, shared):
        return CellwallBackend(WorkspaceRef(provider=PROVIDER, id=shared.sandbox_id))

    @pytest.fixture
    def fresh_backend(self):
        return lambda: CellwallBackend(**OPTIONS)

    @pytest.fixture
    def attach_backend(self):
        return CellwallBackend

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            await (await backend.sandbox()).kill()

        return destroy


@pytest.mark.anyio
async def test_a_conversation_keeps_its_sandbox():
    agent, counts = Agent("test", capabilities=[CellwallWorkspace(**OPTIONS)]), []

    @agent.instructions
    async def count(ctx: RunContext) -> str:
        counts.append((await ctx.workspace.run("echo >> turns; wc -l < turns", shell=True)).stdout)
        return ""

    first = await agent.run("One.")
    await agent.run("Two.", message_history=first.all_messages())
    assert counts == ["1\n", "2\n"]
