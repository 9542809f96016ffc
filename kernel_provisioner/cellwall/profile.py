"""An import path of the first release."""

from cellwall.model.profile import Profile

__all__ = ["Profile"]
