"""Writes what happens to a sandbox into the audit log. docs/teams.md lists the records."""

import hashlib
import logging
import os
import pwd
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.model.secrets import Secret
from cellwall.model.settings import Settings
from cellwall.sandbox.starter import Starter
from cellwall.session.core.session import Session
from cellwall.store.audit import AuditLog
from cellwall.workspace.claim import Claim

_log = logging.getLogger(__name__)
# Longer code is cut, so that a few huge cells cannot rotate the history away.
_MAX_TEXT = {"code": 256 * 1024, "command": 256 * 1024, "arguments": 1000}
# A shorter value, such as "1" or "true", is no secret, and hiding it would garble every cell.
_LEAST_SECRET = 6
_FREE_TEXT = (
    "code",
    "command",
    "arguments",
    "ename",
    "message",
    "after_code",
    "path",
    "paths",
    "name",
    "subject",
    "shown",
    "title",
)
# The record that is written when each of these moves has succeeded.
_MOVES = {"hibernating": "hibernated", "waking": "woken", "starting": "replaced"}


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


class Audit:
    def __init__(
        self,
        session: Session,
        starter: Starter,
        settings: Settings,
        claim: Claim,
        secrets: Sequence[Secret],
    ) -> None:
        self._session = session
        self._starter = starter
        self._settings = settings
        self._claim = claim
        self._audit_log = AuditLog(starter.home, settings.policy.audit_quota, settings.policy.audit_syslog)
        self._who = {"user": _user(), "sandbox": self._claim.id, "notebook": self._claim.notebook}
        if hub_user := os.environ.get("JUPYTERHUB_USER"):
            self._who["hub_user"] = hub_user
        env = self._settings.profile.env | {each.name: each.value for each in secrets}
        self._secrets = {value: name for name, value in env.items() if len(value) >= _LEAST_SECRET}
        longest_first = sorted(self._secrets, key=len, reverse=True)
        self._secret = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._move: str | None = None
        self._missed = 0

    @contextmanager
    def starting(self, checkpoint: str | None) -> Iterator[None]:
        """Records how the start ends."""
        try:
            yield
        except SandboxError as error:
            self._write("start_failed", self._screened({"error": error.to_json()}))
            raise
        origin = {
            "uid": os.getuid(),
            "client": "jupyter" if self._claim.is_kernel else "sdk",
            "folder": str(self._claim.folder),
            "from_checkpoint": checkpoint,
            "profile": self._settings.public_profile(),
        }
        self._write("started", origin | self._confinement())

    def _confinement(self) -> dict[str, Any]:
        guest, enforcement = self._session.guest, self._session.enforcement
        origin = guest.launch.origin if guest else self._starter.template.origin
        return {
            "backend": origin.backend,
            **({"node": guest.node} if guest and guest.node else {}),
            "image": origin.image,
            **({"root": origin.root} if origin.root else {}),
            "runtime": origin.runtime,
            "enforcement": enforcement.mechanism,
            "weaker_limits": enforcement.weaker,
        }

    def hear(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind in ("steps", "changes"):
            return
        if kind == "state":
            ended, self._move = self._move, event["move"]
            is_awake = self._session.guest is not None
            if ended in _MOVES and self._move != ended and is_awake == (ended != "hibernating"):
                self._write(_MOVES[ended], self._confinement() if ended == "starting" else {})
                if not is_awake:
                    # A kernel may sleep for days, and an open file keeps its space after rotation removes it.
                    self._audit_log.close()
            return
        fields = self._screened({key: event[key] for key in event if key not in ("event", "sandbox", "time")})
        for key in fields.keys() & _MAX_TEXT.keys():
            if not isinstance(text := fields[key], str):
                fields[key] = None
            elif len(text) > _MAX_TEXT[key]:
                digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
                fields |= {key: text[: _MAX_TEXT[key]], "cut": {"length": len(text), "sha256": digest}}
        if fields.get("ename"):
            fields["ename"] = fields["ename"][:200]
        if kind == "cell_finished":
            fields["seconds"] = round(fields["seconds"], 3)
        self._write(kind, fields | (self._confinement() if kind in ("restored", "undone") else {}))

    def _screened(self, value: Any, key: str = "") -> Any:
        """`value` with the profile's `env` values, which may be secrets, taken out of its free text."""
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {name: self._screened(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self._screened(each, key) for each in value]
        if type(value) is str and key in _FREE_TEXT:
            return self._secret.sub(lambda found: f"[env {self._secrets[found[0]]}]", value)
        return value

    def _write(self, event: str, fields: dict[str, Any]) -> None:
        self._who["notebook"] = self._claim.notebook  # Jupyter may have renamed it.
        with suppress(OSError, SandboxError):
            if self._missed:
                self._audit_log.append({"event": "gap", **self._who, "records": self._missed})
                self._missed = 0
        try:
            self._audit_log.append({"event": event, **self._who, **fields})
        except (OSError, SandboxError) as error:
            why = getattr(error, "strerror", None) or error
            notice = f"The audit log cannot be written ({why}), so cells are running unrecorded."
            if not self._missed:
                _log.warning("%s", notice)
            self._missed += 1
            if event == "cell_started":
                self._session.mailbox.tell(notice)
