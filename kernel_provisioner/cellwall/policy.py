"""An import path of the first release."""

from cellwall.model.policy import Policy

__all__ = ["Policy"]
