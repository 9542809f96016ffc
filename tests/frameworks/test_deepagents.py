"""LangChain's own suite for a sandbox backend."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests
from uv import find_uv_bin

from cellwall.integrations.deepagents import CellwallSandbox

# The suite states the contract of deepagents 0.6. In 0.7, `glob` gives absolute paths of files and `write`
# replaces a file, in code that every backend inherits.
OUTDATED_BY_0_7 = {
    *("test_glob", "test_glob_basic_pattern", "test_glob_with_directories", "test_glob_with_question_mark"),
    *(
        "test_glob_hidden_files_explicitly",
        "test_glob_with_character_class",
        "test_write_existing_file_fails",
    ),
}


@pytest.mark.thorough
@pytest.mark.asyncio
class TestTheirSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, shared):
        return CellwallSandbox(shared)

    @pytest.fixture(autouse=True)
    def outdated(self, request):
        if request.node.name in OUTDATED_BY_0_7 and not version("deepagents").startswith("0.6."):
            request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError))


@pytest.mark.thorough
@pytest.mark.timeout(900)
def test_every_case_passes_with_the_release_that_the_suite_was_written_for(tmp_path):
    install = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", tmp_path, "deepagents==0.6.*"], check=True)
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--thorough", f"{__file__}::TestTheirSuite"],
        env=os.environ | {"PYTHONPATH": str(tmp_path), "CELLWALL_TEST_INNER": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0 and "xfailed" not in run.stdout, run.stdout[-5000:]


def test_glob_and_write_keep_the_contract_of_0_7(shared):
    backend = CellwallSandbox(shared)
    assert [backend.write("/tmp/new/a.py", text).error for text in ("first", "second")] == [None, None]
    assert shared.files.read("/tmp/new/a.py") == "second"
    assert [each["path"] for each in backend.glob("?.p[xy]", "/tmp/new").matches] == ["/tmp/new/a.py"]


def test_a_timeout_is_a_result_with_the_output_so_far(shared):
    response = CellwallSandbox(shared).execute("printf out; echo err >&2; sleep 900", timeout=2)
    assert response.exit_code == 124 and response.output.startswith("out\nerr\n")
