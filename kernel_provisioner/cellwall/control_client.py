"""An import path of the first release."""

from cellwall.client.control import ControlClient

__all__ = ["ControlClient"]
