"""An import path of the first release."""

from cellwall.model.errors import ErrorCode, SandboxError

__all__ = ["ErrorCode", "SandboxError"]
