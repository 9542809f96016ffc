"""The SDK: sandboxes with no Jupyter server, over the same supervisor as a notebook's kernel."""

from cellwall.sdk.artifact import Artifact
from cellwall.sdk.blocking import Changes, Command, Sandbox, run_python
from cellwall.sdk.changes import Applied, AsyncChanges, Change
from cellwall.sdk.commands import AsyncCommand, CommandInfo, CommandResult, CommandTimeout
from cellwall.sdk.execution import CellError, Execution, ExecutionError, Logs, Result, StreamOutput
from cellwall.sdk.files import FileInfo
from cellwall.sdk.grants import Grant, Request
from cellwall.sdk.outside import AsyncForward, Forward, Package
from cellwall.sdk.records import Checkpoint, RootInfo, SandboxInfo
from cellwall.sdk.sandbox import AsyncSandbox
from cellwall.sdk.steps import Step, Undone

__all__ = [
    "Applied",
    "Artifact",
    "AsyncChanges",
    "AsyncCommand",
    "AsyncForward",
    "AsyncSandbox",
    "CellError",
    "Change",
    "Changes",
    "Checkpoint",
    "Command",
    "CommandInfo",
    "CommandResult",
    "CommandTimeout",
    "Execution",
    "ExecutionError",
    "FileInfo",
    "Forward",
    "Grant",
    "Logs",
    "Package",
    "Request",
    "Result",
    "RootInfo",
    "Sandbox",
    "SandboxInfo",
    "Step",
    "StreamOutput",
    "Undone",
    "run_python",
]
