"""The one exception that Cellwall raises, and its codes."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Self


class ErrorCode(StrEnum):
    CELL_TIMEOUT = "cell_timeout"
    MEMORY_LIMIT = "memory_limit"
    SANDBOX_DIED = "sandbox_died"
    PROTOCOL_VIOLATION = "protocol_violation"
    IDLE_SHUTDOWN = "idle_shutdown"
    LIFETIME_EXPIRED = "lifetime_expired"
    TOO_MANY_SANDBOXES = "too_many_sandboxes"
    QUOTA_EXCEEDED = "quota_exceeded"
    CHECKPOINT_FAILED = "checkpoint_failed"
    CHECKPOINT_NOT_FOUND = "checkpoint_not_found"
    CHECKPOINT_CORRUPT = "checkpoint_corrupt"
    CHECKPOINT_INCOMPATIBLE = "checkpoint_incompatible"
    STEP_NOT_FOUND = "step_not_found"
    PACKAGE_UNAVAILABLE = "package_unavailable"
    IMAGE_UNAVAILABLE = "image_unavailable"
    BACKEND_UNAVAILABLE = "backend_unavailable"
    HOST_FAULT = "host_fault"
    SANDBOX_NOT_FOUND = "sandbox_not_found"
    FILE_NOT_FOUND = "file_not_found"
    PROCESS_NOT_FOUND = "process_not_found"
    INVALID_ARGUMENT = "invalid_argument"
    UNSUPPORTED = "unsupported"
    NOT_ALLOWED = "not_allowed"


class SandboxError(Exception):
    """A failure of Cellwall's own. The message says what happened, what was kept and what to do."""

    def __init__(self, code: ErrorCode, message: str, state_lost: bool = False, **details: Any) -> None:
        super().__init__(code, message, state_lost)
        self.code = code
        self.message = message
        self.state_lost = state_lost
        self.details = details

    @property
    def reason(self) -> str | None:
        """Tells apart failures that share a code.

        A file call's is not_found, is_a_folder, not_a_folder, exists, not_permitted, no_room, not_text or
        no_such_user. Applying or discarding changes that have moved on gives out_of_date.
        """
        return self.details.get("reason")

    @property
    def errno(self) -> int | None:
        """For a file call, by the guest's word."""
        return self.details.get("errno")

    def __str__(self) -> str:
        return self.message

    def to_json(self) -> dict[str, Any]:
        return {
            "code": self.code.value,
            "message": self.message,
            "state_lost": self.state_lost,
        } | self.details

    @classmethod
    def from_host_fault(cls, error: Exception) -> Self:
        """For an error in Cellwall's own code or on its machine, which never ends a sandbox."""
        what = str(error) if isinstance(error, OSError) else repr(error)
        return cls(ErrorCode.HOST_FAULT, f"Cellwall failed on the host: {what}. Variables are kept.")

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        details = {name: value[name] for name in value.keys() & {"reason", "errno", "result", "sources"}}
        return cls(ErrorCode(value["code"]), value["message"], value.get("state_lost", False), **details)


class ProgramUnavailable(Exception):
    """One way of getting a backend's program failed. The message is a clause that says why."""
