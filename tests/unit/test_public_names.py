"""The released interface. A name here is never renamed or removed."""

import subprocess
import sys
from dataclasses import fields, is_dataclass
from importlib.resources import files

import pytest

import cellwall
from cellwall.policy import Policy
from cellwall.sdk.blocking import Commands, Files
from cellwall.sdk.commands import AsyncCommands
from cellwall.sdk.files import AsyncFiles

SANDBOX = """create create_many connect list sandbox_id get_info pause kill run_code interrupt call checkpoint
    checkpoints restore fork to_notebook"""
FILES = "read write list exists remove rename make_dir"
NAMES = {
    cellwall.Sandbox: SANDBOX,
    cellwall.AsyncSandbox: SANDBOX,
    Files: FILES,
    AsyncFiles: FILES,
    Commands: "run",
    AsyncCommands: "run",
    cellwall.Execution: "text results logs outputs artifacts truncated execution_count error notes raise_for_error",
    cellwall.ExecutionError: "name value traceback code state_lost",
    cellwall.Result: "text html markdown latex svg png jpeg json data metadata is_main_result",
    cellwall.StreamOutput: "name text",
    cellwall.Logs: "stdout stderr",
    cellwall.Artifact: "path size sha256 mime marks read save",
    cellwall.CommandResult: "stdout stderr exit_code truncated artifacts",
    cellwall.Checkpoint: "id name created size delete",
    cellwall.FileInfo: "name path type size modified",
    cellwall.SandboxInfo: "sandbox_id state backend notebook image memory_used weaker_limits node profile",
}


@pytest.mark.parametrize("kind", NAMES)
def test_a_class_has_just_its_public_names(kind):
    names = {*dir(kind), *(field.name for field in (fields(kind) if is_dataclass(kind) else ()))}
    assert {name for name in names if not name.startswith("_")} == set(NAMES[kind].split())


def test_the_package_exports_just_its_public_names_with_types():
    classes = {kind.__name__ for kind in NAMES} - {"Files", "AsyncFiles", "Commands", "AsyncCommands"}
    assert set(cellwall.__all__) == classes | {"run_python", "SandboxError", "CellError", "ErrorCode"}
    assert all(hasattr(cellwall, name) for name in cellwall.__all__) and not hasattr(cellwall, "Sandbx")
    assert (files("cellwall") / "py.typed").is_file()


def test_error_codes_and_policy_keys_stay():
    codes = """cell_timeout memory_limit sandbox_died protocol_violation idle_shutdown lifetime_expired
        too_many_sandboxes quota_exceeded checkpoint_failed checkpoint_not_found checkpoint_corrupt
        checkpoint_incompatible backend_unavailable sandbox_not_found file_not_found invalid_argument"""
    assert set(cellwall.ErrorCode) == set(codes.split())
    assert set(Policy.model_fields) == {
        "max_sandboxes",
        "storage_quota",
        "retention",
        "audit_quota",
        "ceilings",
    }


def test_a_supervisor_imports_neither_the_sdk_nor_pydantic():
    check = "import sys, cellwall.supervisor.service; print({'cellwall.sdk', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
