"""Drives kernels as any Jupyter client does."""

import ast
import asyncio
import json
import os
import queue
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from cellwall.client.control import ControlClient
from cellwall.model.control_calls import BY_NAME
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.running import live_runs

SANDBOX, STOCK = "sandboxed-python", "python3"
PATIENCE = int(os.environ.get("CELLWALL_TEST_PATIENCE", 90))


def wait_until(condition, timeout=PATIENCE):
    """A file or a process that goes while `condition` looks at it is a cause to look again."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := condition():
                return result
        except (FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
            if time.monotonic() > deadline:
                raise
        else:
            assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)


@contextmanager
def unshared(home):
    """Hides what `own_home` borrows, so that a clean-up cannot take it from other tests."""
    links = {
        each: each.readlink() for each in (*home.path.iterdir(), home.locks / "store") if each.is_symlink()
    }
    for link in links:
        link.unlink()
    try:
        yield
    finally:
        for link, target in links.items():
            shutil.rmtree(link) if link.is_dir() else link.unlink(missing_ok=True)
            link.symlink_to(target)


def cellwall(*arguments, check=True, **options):
    is_borrowed = Path(os.environ["CELLWALL_HOME"], "images").is_symlink()
    assert not (is_borrowed and arguments[:1] == ("gc",)), "It would clean up the images of other tests."
    done = subprocess.run(["cellwall", *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def cellwall_json(*arguments, **options):
    return json.loads(cellwall(*arguments, "--json", **options).stdout)


@dataclass
class Result:
    reply: dict | None = None
    messages: list = field(default_factory=list)

    def of(self, *types):
        return [each["content"] for each in self.messages if each["msg_type"] in types]

    def stream(self, name):
        return "".join(each["text"] for each in self.of("stream") if each["name"] == name)

    content = property(lambda self: self.reply["content"])
    status = property(lambda self: self.content["status"])
    stdout = property(lambda self: self.stream("stdout"))
    stderr = property(lambda self: self.stream("stderr"))
    own = property(lambda self: self.reply["metadata"]["cellwall"])
    error = property(lambda self: self.own["error"])
    code = property(lambda self: self.error and self.error["code"])
    artifacts = property(lambda self: [each["path"] for each in self.own["artifacts"]])
    shown = property(
        lambda self: "\n".join(each["data"].get("text/plain", "") for each in self.of("display_data"))
    )
    traceback = property(
        lambda self: "\n".join(line for each in self.of("error") for line in each["traceback"])
    )

    @property
    def value(self):
        assert self.status == "ok", self.content
        return ast.literal_eval(self.of("execute_result")[-1]["data"]["text/plain"])


class Client:
    def __init__(self, manager):
        self.client = manager.client(session=manager.session.clone())
        self.client.session.session = os.urandom(8).hex()
        self.client.start_channels(hb=False)
        self.seen = []
        self.replies = {}
        self._settle()

    def _settle(self):
        """Wait until the subscription is in place."""
        for _ in range(PATIENCE * 5):
            self.client.kernel_info()
            try:
                self.client.get_iopub_msg(timeout=0.2)
                return
            except queue.Empty:
                pass
        raise TimeoutError("the kernel never answered")

    def send(self, msg_type, content=None, *, channel="shell", subshell=None, metadata=None, buffers=None):
        message = self.client.session.msg(msg_type, content or {}, metadata=metadata)
        if subshell:
            message["header"]["subshell_id"] = subshell
        socket = getattr(self.client, f"{channel}_channel").socket
        self.client.session.send(socket, message, buffers=buffers)
        return message["header"]["msg_id"]

    def submit(self, code, *, subshell=None, **options):
        content = {
            "code": code,
            "silent": False,
            "store_history": True,
            "allow_stdin": False,
            "stop_on_error": True,
        }
        return self.send("execute_request", content | options, subshell=subshell)

    def published(self, wanted):
        """The first iopub message, seen or to come, for which `wanted` holds."""
        for message in self.seen:
            if wanted(message):
                return message
        while True:
            self.seen.append(message := self.client.get_iopub_msg(timeout=PATIENCE))
            if wanted(message):
                return message

    def printed(self, request, text):
        self.published(
            lambda m: m["parent_header"].get("msg_id") == request and text in m["content"].get("text", "")
        )

    def reply(self, request, channel="shell"):
        while request not in self.replies:
            message = getattr(self.client, f"get_{channel}_msg")(timeout=PATIENCE)
            self.replies[message["parent_header"]["msg_id"]] = message
        return self.replies.pop(request)

    def finish(self, request, channel="shell", *, replied=True):
        def is_mine(message):
            return message["parent_header"].get("msg_id") == request

        self.published(lambda m: is_mine(m) and m["content"].get("execution_state") == "idle")
        messages = list(filter(is_mine, self.seen))
        self.seen = [each for each in self.seen if not is_mine(each)]
        return Result(self.reply(request, channel) if replied else None, messages)

    def ask(self, msg_type, content=None, channel="shell"):
        return self.finish(self.send(msg_type, content, channel=channel), channel).content

    def run(self, code, **options):
        return self.finish(self.submit(code, **options))

    def ok(self, code, **options):
        result = self.run(code, **options)
        assert result.status == "ok", result.traceback or result.content
        return result

    def value(self, code):
        return self.run(code).value


class Kernel(Client):
    def __init__(self, manager, folder, home):
        self.manager, self.folder, self.home = manager, folder, home
        super().__init__(manager)

    pid = property(lambda self: self.manager.provisioner.pid)
    id = property(lambda self: self.manager.kernel_id)
    state = property(lambda self: self.control("info")["state"])

    def control(self, call, /, **arguments):
        return asyncio.run(ControlClient(self.run_folder).call(BY_NAME[call](**arguments)))

    @property
    def run_folder(self):
        return next(path for path, record in live_runs(self.home).items() if record.pid == self.pid)

    def restart(self, **options):
        self.client.stop_channels()
        self.manager.restart_kernel(**options)
        super().__init__(self.manager)

    def shut_down(self, now=False):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=now)


class _Specs(KernelSpecManager):
    profile = None
    wrapper = None

    def get_kernel_spec(self, kernel_name):
        spec = super().get_kernel_spec(kernel_name)
        if kernel_name == SANDBOX:
            spec.metadata["kernel_provisioner"]["config"] = self.profile
        if self.wrapper is not None:
            # As a client that knows nothing of provisioners: only the argv is run.
            spec.metadata.pop("kernel_provisioner", None)
            spec.argv = [*self.wrapper, *spec.argv]
        return spec


class Kernels(ExitStack):
    def __init__(self, folder, backend=None):
        super().__init__()
        self.backend = backend or {}
        self.folder = folder

    def start(
        self,
        name=SANDBOX,
        *,
        notebook="analysis.ipynb",
        folder=None,
        environ=None,
        manager=None,
        wrapper=None,
        **profile,
    ):
        folder, specs, home = folder or self.folder, _Specs(), Home.current()
        specs.profile, specs.wrapper = self.backend | profile, wrapper
        manager = KernelManager(kernel_name=name, kernel_spec_manager=specs, **manager or {})
        session = {"JPY_SESSION_NAME": str(folder / notebook)} if notebook else {}
        manager.start_kernel(cwd=str(folder), env=os.environ | session | (environ or {}))
        self.callback(_delete_checkpoints, home, str(folder / notebook) if notebook else manager.kernel_id)
        self.callback(lambda: manager.has_kernel and manager.shutdown_kernel(now=True))
        kernel = Kernel(manager, folder, home)
        self.callback(kernel.shut_down, now=True)
        return kernel

    def another_client(self, kernel):
        client = Client(kernel.manager)
        self.callback(client.client.stop_channels)
        return client


def _delete_checkpoints(home, owner):
    store = Checkpoints(home)
    for manifest in store.scan(owner)[0]:
        store.delete(manifest)
