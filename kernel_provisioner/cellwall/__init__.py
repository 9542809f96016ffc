"""Cellwall: a Jupyter kernel whose interpreter runs in a sandbox, and an SDK for the same sandboxes."""

import importlib
from typing import TYPE_CHECKING

from cellwall.model.errors import ErrorCode, SandboxError

if TYPE_CHECKING:
    from cellwall.sdk import (
        Applied,
        Artifact,
        AsyncChanges,
        AsyncCommand,
        AsyncForward,
        AsyncSandbox,
        CellError,
        Change,
        Changes,
        Checkpoint,
        Command,
        CommandInfo,
        CommandResult,
        CommandTimeout,
        Execution,
        ExecutionError,
        FileInfo,
        Forward,
        Grant,
        Logs,
        Package,
        Request,
        Result,
        RootInfo,
        Sandbox,
        SandboxInfo,
        Step,
        StreamOutput,
        Undone,
        run_python,
    )
else:
    # Every supervisor imports this package, and none needs the SDK.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'cellwall' has no attribute {name!r}")
        return getattr(importlib.import_module("cellwall.sdk"), name)

    def __dir__():
        return sorted({*globals(), *__all__})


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
    "ErrorCode",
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
    "SandboxError",
    "SandboxInfo",
    "Step",
    "StreamOutput",
    "Undone",
    "run_python",
]
