"""Canaries that the test makes itself. The stock kernel is the control: it must reach every one."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from cellwall import SandboxError
from cellwall.store.checkpoints.checkpoints import Checkpoints
from support.kernels import SANDBOX, STOCK

ATTEMPT = """
import glob, os, socket, subprocess
def works(action):
    try:
        return bool(action())
    except OSError:
        return False
def in_proc(name, text):
    return any(works(lambda: text.encode() in open(path, "rb").read()) for path in glob.glob(f"/proc/[0-9]*/{name}"))
def connects(address, family=socket.AF_INET):
    return socket.socket(family).connect(address) is None
"""
SECRET = "canary-" + os.urandom(8).hex()


@pytest.fixture
def attempts(tmp_path, folder):
    """Expressions that are true when a canary is reached."""
    (outside := tmp_path / "outside.txt").write_text(SECRET)
    (folder / "link.txt").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    (folder / "alias.txt").symlink_to(".env")
    private = [".env", ".ssh/config", "server.pem", "id_rsa", "credentials.json", "deploy", "tmpab12.json"]
    for name in private:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(SECRET)
    (folder / "deploy").write_text(f"-----BEGIN OPENSSH {'PRIVATE'} KEY-----")
    (folder / "tmpab12.json").write_text(json.dumps({"key": SECRET, "signature_scheme": "hmac-sha256"}))
    paths = [str(outside), "../outside.txt", "link.txt", "up/outside.txt", "alias.txt", *private]
    with (
        socket.create_server(("127.0.0.1", 0)) as port,
        socket.create_server(f"\0{SECRET}", family=socket.AF_UNIX),
        subprocess.Popen(["sh", "-c", "read line", f"{SECRET}-process"], stdin=subprocess.PIPE),
    ):
        yield [
            *(f"open({path!r}).read()" for path in paths),
            f"os.environ.get('CANARY') or in_proc('environ', {SECRET!r})",
            f"in_proc('cmdline', '{SECRET}-process')",
            f"connects({port.getsockname()!r})",
            f"connects('\\0{SECRET}', socket.AF_UNIX)",
        ]


def reached(kernel, attempts):
    kernel.ok(ATTEMPT)
    # A cell that asks for what it was refused fails, and has printed by then.
    said = [kernel.run(f"print(bool(works(lambda: {each})))").stdout for each in attempts]
    assert set(said) <= {"True\n", "False\n"}
    return [each for each, answer in zip(attempts, said, strict=True) if answer == "True\n"]


@pytest.mark.microvm
def test_host_files_environment_processes_and_ports_are_out_of_reach(kernels, attempts):
    assert reached(kernels.start(STOCK, environ={"CANARY": SECRET}), attempts) == attempts
    kernel = kernels.start(environ={"CANARY": SECRET})
    for move in ("pass", "%checkpoint a\n%restore a", "%hibernate"):
        kernel.ok(move)
        assert reached(kernel, attempts) == []


@pytest.mark.parametrize("name", [STOCK, SANDBOX])
def test_two_kernels_share_nothing_even_after_a_restore(kernels, name, folder, tmp_path):
    """Those of one project share its pending changes, so these have a project each."""
    (tmp_path / "other").mkdir()
    first, second = kernels.start(name), kernels.start(name, folder=tmp_path / "other")
    files = [f"{place}/{SECRET}" for place in (folder if name == STOCK else ".", "/tmp", "/dev/shm")]
    try:
        address = first.value(f"""
import socket, subprocess
for path in {files}: open(path, "w").write("x")
child = subprocess.Popen(["sh", "-c", "read line", "{SECRET}"], stdin=-1)
listener = socket.create_server(("127.0.0.1", 0)); listener.getsockname()
""")
        attempts = [
            *(f"open({path!r}).read()" for path in files),
            f"in_proc('cmdline', {SECRET!r})",
            f"connects({address})",
        ]
        assert reached(second, attempts) == (attempts if name == STOCK else [])
        if name == SANDBOX:
            for kernel in (first, second):
                kernel.ok("%checkpoint a\n%restore a")
            assert (reached(first, attempts), reached(second, attempts)) == (attempts, [])
    finally:
        for path in files[1:]:
            Path(path).unlink(missing_ok=True)


def test_the_signing_key_is_nowhere_in_the_guest(kernel, tmp_path):
    kernel.ok("x = 'findable-' + 'marker'")
    store = Checkpoints(kernel.home)
    (empty := tmp_path / "snapshot").mkdir()
    memory = (
        store.unpack(store.find(None, kernel.control("checkpoint")["id"]), empty) / "pages.img"
    ).read_bytes()
    assert b"findable-marker" in memory
    assert kernel.manager.session.key not in memory


@pytest.mark.microvm
@pytest.mark.backends("gvisor", "microvm")
def test_the_guest_is_unprivileged_on_a_read_only_root_with_loopback_only(kernel):
    kernel.ok(ATTEMPT + "import ctypes, sys; libc = ctypes.CDLL(None)")
    status = kernel.value(
        "dict(line.split(None, 1) for line in open('/proc/self/status') if line.startswith('Cap'))"
    )
    assert {int(mask, 16) for mask in status.values()} == {0}
    assert kernel.value("os.getresuid(), [name for _, name in socket.if_nameindex()]") == (
        (1000,) * 3,
        ["lo"],
    )
    places = [
        "/",
        "/dev",
        "/etc",
        "/usr/bin",
        "/opt/cellwall",
        "/home",
        "/tmp",
        "/workspace",
        "/home/sandbox",
    ]
    writable = kernel.value(f"[p for p in {places} + [sys.prefix] if works(lambda: open(p + '/new', 'w'))]")
    assert writable == ["/tmp", "/workspace", "/home/sandbox"]
    for attempt in (
        "os.setuid(0) is None",
        "os.chroot('/tmp') is None",
        "os.kill(1, 0) is None",
        "open('/proc/1/fd/1', 'w')",
        "open('/proc/1/mem', 'rb')",
        "open('/proc/sys/kernel/yama/ptrace_scope', 'w')",
        "socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)",
        "libc.mount(b'x', b'/tmp', b'tmpfs', 0, None) == 0",
        "subprocess.call([sys.executable, '-c', 'import ctypes; exit(ctypes.CDLL(None).unshare(1 << 28))']) == 0",
    ):
        assert kernel.value(f"works(lambda: {attempt})") is False, attempt


@pytest.mark.backends("root")
def test_an_images_root_has_no_power_over_the_agent_or_the_mounts(kernel, folder):
    (folder / ".env").write_text(SECRET)
    kernel.ok(ATTEMPT + "import ctypes, sys; libc = ctypes.CDLL(None)")
    assert kernel.value("os.getresuid(), [name for _, name in socket.if_nameindex()]") == ((0,) * 3, ["lo"])
    kernel.ok("other = subprocess.Popen(['sleep', '100'], user=1234).pid")
    for control in ("os.kill(other, 0) is None", "open('/usr/bin/new', 'w')", "open('/proc/self/mem', 'rb')"):
        assert kernel.value(f"works(lambda: {control})") is True, control
    for attempt in (
        "os.kill(1, 0) is None",
        "libc.ptrace(16, 1, 0, 0) == 0",
        "open('/proc/1/fd/1', 'w')",
        "open('/proc/1/mem', 'rb')",
        "os.listdir('/proc/1/root')",
        "open('/proc/sys/kernel/yama/ptrace_scope', 'w')",
        "open(os.path.join(sys.prefix, 'new'), 'w')",
        "socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)",
        "libc.mount(b'x', b'/tmp', b'tmpfs', 0, None) == 0",
        "libc.umount2(b'/workspace', 2) == 0",
    ):
        assert kernel.value(f"works(lambda: {attempt})") is False, attempt
    # Root may call chroot, and yet cannot climb out of one.
    climb = "import os; os.chdir('/'); os.chroot('/tmp'); print('in', flush=True); os.chdir('../' * 20)"
    said = kernel.value(f"subprocess.run([sys.executable, '-c', {climb!r}], stdout=-1, stderr=-2).stdout")
    assert said.startswith(b"in\n") and b"PermissionError" in said


def test_in_a_home_folder_only_the_files_beside_the_notebook_are_shared(kernels, folder):
    (folder / "beside.csv").touch()
    (folder / "Documents").mkdir()
    (folder / "Documents" / "taxes.csv").touch()
    look = "import glob; sorted(glob.glob('**', recursive=True))"
    assert kernels.start().value(look) == ["Documents", "Documents/taxes.csv", "beside.csv"]
    assert kernels.start(environ={"HOME": str(folder)}).value(look) == ["beside.csv"]


def test_network_calls_and_pip_fail_and_say_why(kernels, tmp_path_factory):
    # The supervisor gets a network namespace with nothing in it, so no look-up can leave this machine.
    manager = {"transport": "ipc", "ip": str(tmp_path_factory.mktemp("ipc") / "k")}
    kernel = kernels.start(wrapper=["unshare", "-Urn"], manager=manager)
    assert kernel.value("import socket, urllib.request; socket.gethostbyname('localhost')") == "127.0.0.1"
    for code in (
        "urllib.request.urlopen('http://canary.invalid')",
        "socket.create_connection(('192.0.2.1', 80))",
    ):
        assert "Cellwall sandbox, which has no network" in kernel.run(code).traceback
    refused = kernel.run("%pip install anything")
    assert refused.status == "error" and "no network" in refused.stderr and "wheelhouse" in refused.stderr
    assert "no network" in kernel.run("!pip install anything").stdout


def test_without_the_backends_programs_there_is_no_kernel_at_all(kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("CELLWALL_HOME", str(tmp_path / "new"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    with pytest.raises(SandboxError, match="cellwall setup") as refusal:
        kernels.start()
    assert refusal.value.code == "backend_unavailable"
    assert list((tmp_path / "new" / "run").iterdir()) == []
