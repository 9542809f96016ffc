"""Cellwall's Jupyter Server extension: REST routes, events and metrics. docs/rest.md describes them."""

from typing import Any


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    from cellwall_server.app import CellwallApp

    return [{"module": "cellwall_server", "app": CellwallApp}]
