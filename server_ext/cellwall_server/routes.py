"""The table of routes. A test holds it to openapi.yaml."""

import re
from collections.abc import Callable
from typing import Any

from jupyter_server.auth import User

from cellwall_server.handlers import (
    artifacts,
    changes,
    checkpoints,
    commands,
    execute,
    files,
    grants,
    libraries,
    packages,
    sandboxes,
    saving,
    sockets,
    specification,
    steps,
    transcripts,
    windows,
)
from cellwall_server.handlers.base import Handler, Parts

PREFIX = "/cellwall/v1"
ROUTES: dict[str, type[Handler]] = {
    "/openapi.yaml": specification.Specification,
    "/libraries/{library}": libraries.Library,
    "/sandboxes": sandboxes.Sandboxes,
    "/sandboxes/{sandbox}": sandboxes.Sandbox,
    "/sandboxes/{sandbox}/execute": execute.Execute,
    "/sandboxes/{sandbox}/interrupt": execute.Interrupt,
    "/sandboxes/{sandbox}/transcripts": transcripts.Transcripts,
    "/sandboxes/{sandbox}/commands": commands.Commands,
    "/sandboxes/{sandbox}/commands/{pid}": commands.Command,
    "/sandboxes/{sandbox}/commands/{pid}/wait": commands.Wait,
    "/sandboxes/{sandbox}/commands/{pid}/stdin": commands.Input,
    "/sandboxes/{sandbox}/commands/{pid}/resize": commands.Resize,
    "/sandboxes/{sandbox}/functions": sockets.Functions,
    "/sandboxes/{sandbox}/ports/{port}": sockets.Port,
    "/sandboxes/{sandbox}/ports/{port}/window": windows.Window,
    "/sandboxes/{sandbox}/hibernate": sandboxes.Hibernate,
    "/sandboxes/{sandbox}/fork": sandboxes.Fork,
    "/sandboxes/{sandbox}/restore": checkpoints.Restore,
    "/sandboxes/{sandbox}/checkpoints": checkpoints.SandboxCheckpoints,
    "/sandboxes/{sandbox}/requests": grants.Requests,
    "/sandboxes/{sandbox}/requests/{request}": grants.Request,
    "/sandboxes/{sandbox}/grants": grants.Grants,
    "/sandboxes/{sandbox}/grants/{grant}": grants.Grant,
    "/sandboxes/{sandbox}/changes": changes.Changes,
    "/sandboxes/{sandbox}/changes/diff": changes.Diff,
    "/sandboxes/{sandbox}/changes/apply": changes.Apply,
    "/sandboxes/{sandbox}/changes/discard": changes.Discard,
    "/sandboxes/{sandbox}/changes/revert": changes.Revert,
    "/sandboxes/{sandbox}/packages": packages.Packages,
    "/sandboxes/{sandbox}/steps": steps.Steps,
    "/sandboxes/{sandbox}/steps/{step}/checkpoint": steps.StepName,
    "/sandboxes/{sandbox}/undo": steps.Undo,
    "/sandboxes/{sandbox}/redo": steps.Redo,
    "/sandboxes/{sandbox}/files/{path}": files.File,
    "/sandboxes/{sandbox}/artifacts": artifacts.SandboxArtifacts,
    "/sandboxes/{sandbox}/artifacts/{sha256}": artifacts.SandboxArtifact,
    "/checkpoints": checkpoints.AllCheckpoints,
    "/checkpoints/{checkpoint}": checkpoints.Checkpoint,
    "/artifacts": artifacts.AllArtifacts,
    "/artifacts/save": saving.SaveAll,
    "/artifacts/{sha256}": artifacts.Download,
    "/artifacts/{sha256}/preview": artifacts.Preview,
    "/artifacts/{sha256}/save": saving.Save,
}


def _pattern(template: str) -> str:
    # The server redirects away a trailing slash, so the workspace itself is `files`.
    template = template.replace(".", r"\.").replace("/{path}", "(?:/(?P<path>.*))?")
    return PREFIX + re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)


def url_specs(parts_of: Callable[[User], Parts], *, for_notebooks: bool = True) -> list[Any]:
    """Without `for_notebooks`, no route saves an artifact among the host's files."""
    return [
        (_pattern(template), handler, {"parts_of": parts_of})
        for template, handler in ROUTES.items()
        if for_notebooks or handler.__module__ != saving.__name__
    ]
