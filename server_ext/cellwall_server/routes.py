"""The table of routes. A test holds it to openapi.yaml."""

import re
from typing import Any

from cellwall_server.handlers import (
    artifacts,
    checkpoints,
    execute,
    files,
    grants,
    packages,
    sandboxes,
    saving,
    specification,
    steps,
)
from cellwall_server.handlers.base import Handler, Parts

PREFIX = "/cellwall/v1"
ROUTES: dict[str, type[Handler]] = {
    "/openapi.yaml": specification.Specification,
    "/sandboxes": sandboxes.Sandboxes,
    "/sandboxes/{sandbox}": sandboxes.Sandbox,
    "/sandboxes/{sandbox}/execute": execute.Execute,
    "/sandboxes/{sandbox}/interrupt": execute.Interrupt,
    "/sandboxes/{sandbox}/hibernate": sandboxes.Hibernate,
    "/sandboxes/{sandbox}/fork": sandboxes.Fork,
    "/sandboxes/{sandbox}/restore": checkpoints.Restore,
    "/sandboxes/{sandbox}/checkpoints": checkpoints.SandboxCheckpoints,
    "/sandboxes/{sandbox}/requests": grants.Requests,
    "/sandboxes/{sandbox}/requests/{request}": grants.Request,
    "/sandboxes/{sandbox}/grants": grants.Grants,
    "/sandboxes/{sandbox}/grants/{grant}": grants.Grant,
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


def url_specs(parts: Parts) -> list[Any]:
    return [(_pattern(template), handler, {"parts": parts}) for template, handler in ROUTES.items()]
