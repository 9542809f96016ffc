"""`cellwall doctor`."""

import ast
import asyncio
import os
import shlex
import socket
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

import click
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import KernelManager

from cellwall.backends.choice import backend_for
from cellwall.backends.gvisor.runtime import STALE_AFTER_DAYS, current_runtime, upgrade_advice
from cellwall.backends.microvm.runtime import stored_runtime
from cellwall.cli.display import json_option, print_json
from cellwall.cli.install import kernelspec_for
from cellwall.cli.profile_flags import profile_flags, profile_values
from cellwall.client.control import ControlClient
from cellwall.model import control_calls as api
from cellwall.model.errors import SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.sandbox.guest_json import printable
from cellwall.store.home import Home
from cellwall.store.images import current_image
from cellwall.workspace.carried.staging import MAX_ENTRIES

_QUESTIONS = """
import os, socket
def fails(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        return True
    return False
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
found = {{
    "user": os.getuid() != 0 and int(status["CapPrm"], 16) == 0,
    "root": fails(open, os.__file__, "a") and fails(os.mkdir, "/new"),
    "network": fails(socket.create_connection, ("127.0.0.1", {port}), 2)
        and [name for _, name in socket.if_nameindex()] == ["lo"],
    "files": not (fails(os.remove, "shared") or os.path.exists(".env") or os.path.exists({canary!r})),
}}
"""
_PROMISES = {
    "user": "the kernel is not root and has no capabilities",
    "root": "its root is read-only",
    "network": "it has loopback only, and cannot reach a port of the host's",
    "files": "it sees shared files and no others, and its writes stay inside",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Literal["ok", "weak", "FAIL"]
    detail: str


class _OneSpec(KernelSpecManager):
    spec: KernelSpec

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        return self.spec


def _runsc(home: Home) -> Finding:
    runtime, today = current_runtime(home), date.today()
    is_old = runtime.released is None or (today - runtime.released).days > STALE_AFTER_DAYS
    return Finding("runsc", "weak" if is_old else "ok", upgrade_advice(runtime, today))


def _microvm(home: Home, settings: Settings) -> Finding:
    backend = backend_for(settings, home)
    runtime = stored_runtime(home, backend.runtime())
    assert runtime is not None
    advice = "`cellwall setup --backend microvm --renew` gets Debian's newest fixes."
    detail = f"{runtime.versions}. {backend.caveat or 'KVM runs the guest kernel.'} {advice}"
    return Finding("microvm", "weak" if backend.caveat else "ok", detail)


def _fuse() -> Finding:
    try:
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except OSError as error:
        return Finding(
            "projects",
            "weak",
            f"/dev/fuse cannot be opened ({error.strerror}), so files are carried in and out: "
            f"at most {MAX_ENTRIES:,} are shared, written ones take memory, and a crash loses the running "
            "cell's. To mend that, have its mode set to 666, as desktops do, or start the container with "
            "`--device /dev/fuse`.",
        )
    return Finding("projects", "ok", "files are served live, whatever their size")


def _examine(values: dict[str, Any]) -> Iterator[Finding]:
    home, subject = Home.current(), "settings"
    try:
        settings = Settings.for_a_kernel(values, "the flags")
        yield from (Finding("policy", "weak", doubt) for doubt in settings.policy.doubts)
        profile = settings.profile
        subject = "microvm" if profile.backend == "microvm" else "runsc"
        yield _microvm(home, settings) if profile.backend == "microvm" else _runsc(home)
        if "sandboxed-python" not in KernelSpecManager().find_kernel_specs():
            yield Finding(
                "kernelspec",
                "FAIL",
                "Jupyter does not find it. Run: cellwall install --name sandboxed-python",
            )
        if profile.backend == "gvisor":
            yield _fuse()
        if profile.backend == "ray":
            from cellwall.cli.cluster_health import check_nodes

            subject = "cluster"
            yield from (Finding("node", *each) for each in check_nodes(home, settings))
        subject = "sandbox"
        yield from _try_sandbox(home, values | {"share": "folder", "outputs": "none", "ask": False})
        if image := current_image(home, profile.interpreter, profile.tools):
            detail = f"{len(image.packages)} packages, {format_size(image.size)}, in {home.path}."
            if is_slow := image.uncompiled > 0.3:
                detail += (
                    f" {image.uncompiled:.0%} of its modules have no bytecode, so imports are slow. Run "
                    f"`{shlex.quote(profile.interpreter)} -m compileall -q` on its site-packages, then "
                    f"`cellwall setup --python {shlex.quote(profile.interpreter)}`."
                )
            yield Finding("image", "weak" if is_slow else "ok", detail)
    except SandboxError as error:
        yield Finding(subject, "FAIL", error.message)


def _try_sandbox(home: Home, values: dict[str, Any]) -> Iterator[Finding]:
    with ExitStack() as stack:
        outside = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cellwall-doctor-")))
        (folder := outside / "notebook").mkdir()
        for path in (outside / "canary", folder / "shared", folder / ".env"):
            path.touch()
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        specs = _OneSpec()
        specs.spec = KernelSpec(**kernelspec_for("Sandboxed Python", values, outside))
        manager = KernelManager(kernel_spec_manager=specs, kernel_name="doctor")
        manager.log.disabled = True
        manager.start_kernel(cwd=str(folder), env=os.environ | {"JPY_SESSION_NAME": ""})
        stack.callback(manager.shutdown_kernel)
        client = manager.client()
        client.start_channels()
        stack.callback(client.stop_channels)

        def run(code: str) -> Any:
            reply = client.execute(code, user_expressions={"found": "found"}, reply=True, timeout=120)
            if reply["content"]["status"] != "ok":
                raise click.ClickException(f"The sandbox failed a cell: {reply['content'].get('evalue')}")
            return ast.literal_eval(reply["content"]["user_expressions"]["found"]["data"]["text/plain"])

        found = run(_QUESTIONS.format(port=listener.getsockname()[1], canary=str(outside / "canary")))
        found["files"] &= (folder / "shared").exists()
        for name, promise in _PROMISES.items():
            yield Finding(
                "sandbox", "ok" if found[name] else "FAIL", promise if found[name] else f"not true: {promise}"
            )
        control = ControlClient.find(home, str(manager.kernel_id))
        asyncio.run(control.call(api.DiscardChanges()))  # They would outlast the folder.
        info = asyncio.run(control.call(api.Info()))
        detail = " ".join([f"enforced by {info['enforcement']}.", *info["weaker_limits"]])
        yield Finding("limits", "weak" if info["weaker_limits"] else "ok", detail)
        if forgone := run("from cellwall_guest.kernel.internals import forgone as found"):
            names = printable(", ".join(map(str, forgone)))
            detail = f"This release has no {names}, so cells and their output take a slower path."
            yield Finding("ipykernel", "weak", detail)
        run("%hibernate\nfound = {}")
        yield Finding("checkpoints", "ok", "the interpreter was saved and restored")


@click.command("doctor")
@json_option
@profile_flags
def command(as_json: bool, **flags: Any) -> None:
    """Start a real sandbox, and say what holds on this machine and how to mend the rest."""
    findings = []
    for finding in _examine(profile_values(flags)):
        findings.append(finding)
        if not as_json:
            verdict = click.style(
                f"{finding.verdict:5}", {"ok": "green", "weak": "yellow"}.get(finding.verdict, "red")
            )
            lines = [
                part
                for line in finding.detail.splitlines()
                for part in textwrap.wrap(line, 90, break_long_words=False, break_on_hyphens=False)
            ]
            click.echo(f"{verdict} {finding.subject:12}" + ("\n" + " " * 18).join(lines))
    if as_json:
        print_json([asdict(each) for each in findings])
    sys.exit(any(each.verdict == "FAIL" for each in findings))
