"""The OpenAPI description of these routes."""

from pathlib import Path

from cellwall_server.handlers.base import Handler

_TEXT = (Path(__file__).parents[1] / "openapi.yaml").read_bytes()


class Specification(Handler):
    needs = {"GET": ("read",)}

    def get(self) -> None:
        self.set_content_type("application/yaml")
        self.finish(_TEXT)
