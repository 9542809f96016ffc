"""Cellwall: a Jupyter kernel whose interpreter runs in a sandbox."""

from cellwall.errors import ErrorCode, SandboxError

__all__ = ["ErrorCode", "SandboxError"]
