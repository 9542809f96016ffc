"""LangChain's own suite for a sandbox backend."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from cellwall.integrations.deepagents import CellwallSandbox


@pytest.mark.thorough
@pytest.mark.asyncio
class TestTheirSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, shared):
        return CellwallSandbox(shared)


def test_a_timeout_is_a_result_with_the_output_so_far(shared):
    response = CellwallSandbox(shared).execute("printf out; echo err >&2; sleep 900", timeout=2)
    assert response.exit_code == 124 and response.output.startswith("out\nerr\n")
