"""`cellwall serve`."""

import importlib
import importlib.util
import os
import secrets
from dataclasses import replace
from pathlib import Path

import click

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.policy import Policy
from cellwall.model.profile import check
from cellwall.model.tenants import Tenant, checked_token, read_tenants

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("serve")
@click.option("--ip", "--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8787, show_default=True)
@click.option("--base-url", default="/", help="The path at which a proxy serves it.")
@click.option("--tenants", "path", type=_FILE, help="A JSON file with each tenant's token and caps.")
@click.option("--image", "images", multiple=True, metavar="NAME=IMAGE", help="One that callers may choose.")
@click.option("--certfile", type=_FILE, help="A certificate, for HTTPS.")
@click.option("--keyfile", type=_FILE, help="Its key.")
def command(
    ip: str, port: int, base_url: str, path: Path | None, images: tuple[str, ...], **tls: Path | None
) -> None:
    """Offer sandboxes to programs on other machines, over the REST API.

    Without --tenants there is one, whose token is CELLWALL_TOKEN or else is made and printed.
    SIGHUP has it read the tenants again. /metrics takes the token in CELLWALL_METRICS_TOKEN.
    """
    if importlib.util.find_spec("jupyter_server") is None:
        raise click.ClickException("This needs Jupyter Server. Run: pip install 'jupyter_server>=2.16'")
    if bad := [each for each in images if "=" not in each]:
        raise click.BadParameter(f"{bad[0]!r} is not NAME=IMAGE.", param_hint="--image")
    offered = check(Policy, {"images": dict(each.split("=", 1) for each in images)}, "--image").images
    token, operator = (
        (given := os.environ.pop(name, "")) and checked_token(given, name)
        for name in ("CELLWALL_TOKEN", "CELLWALL_METRICS_TOKEN")
    )
    if path is None and not token:
        click.echo(f"CELLWALL_TOKEN={(token := secrets.token_hex(24))}")

    def tenants() -> list[Tenant]:
        listed = [Tenant("default", token)] if path is None else read_tenants(path)
        if any(each.token == operator for each in listed):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "CELLWALL_METRICS_TOKEN is also a tenant's token.")
        return [replace(each, rules={"images": offered} | each.rules) if offered else each for each in listed]

    if not tls["certfile"] and ip not in ("127.0.0.1", "::1", "localhost"):
        click.echo(
            "Warning: tokens and code will travel unencrypted. Give --certfile, or use a proxy.", err=True
        )
    files = {name: str(each) for name, each in tls.items() if each}
    # By name, since the server's package is built on this one.
    importlib.import_module("cellwall_server.serve").serve(
        tenants, operator, ip=ip, port=port, base_url=base_url, **files
    )
