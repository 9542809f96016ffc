"""Changes a project's remembered grants from the command line, where no kernel need be running."""

import asyncio
import getpass
from pathlib import Path

from cellwall.client.control import refresh_grants
from cellwall.model.grants import Grant
from cellwall.model.policy import load_policy
from cellwall.store.audit import AuditLog
from cellwall.store.home import Home
from cellwall.workspace.rules.project import find_project


def current_project() -> Path:
    return find_project(Path.cwd().resolve())


def record(home: Home, event: str, project: str, **fields: object) -> None:
    """In the audit log."""
    log = AuditLog(home, load_policy().audit_quota)
    log.append(
        {
            "event": event,
            "user": getpass.getuser(),
            "sandbox": "",
            "notebook": None,
            "project": project,
            **fields,
        }
    )
    log.close()


def announce(home: Home, event: str, project: str, grant: Grant) -> None:
    """To the audit log, and to the kernels that are running."""
    record(home, event, project, grant=grant.to_json())
    asyncio.run(refresh_grants(home))
