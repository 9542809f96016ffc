"""`setup`, `doctor` and a kernel, as root and as an ordinary user, whichever of them runs the tests."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import cellwall as package
from support.environments import make_environment
from support.kernels import cellwall
from support.runsc import copy_runsc
from support.wheels import make_source

ORDINARY = 54321
SESSION = """
import os, sys
from jupyter_client import KernelManager
from traitlets.config import Config
open("private.txt", "w").write("mine"); os.chmod("private.txt", 0o600)
manager = KernelManager(kernel_name="sandboxed-python", config=Config(SandboxProvisioner={"python": sys.argv[1], "packages": "any"}))
manager.start_kernel()
client = manager.client(); client.start_channels(); client.wait_for_ready(60)
for code in ("x = open('private.txt', 'r+').read()\\n%checkpoint a", "del x\\n%pip install built\\nimport built", "%restore a\\nopen('out.txt', 'w').write(x)"):
    assert client.execute(code, reply=True, timeout=60)["content"]["status"] == "ok"
manager.shutdown_kernel()
print(os.geteuid(), os.stat("sandbox-outputs/out.txt").st_uid, open("sandbox-outputs/out.txt").read())
"""


def as_ordinary_user(scratch):
    """A command prefix. In a mount namespace of its own, it opens the way to root's Python and the source."""
    if os.geteuid() != 0:
        return []
    needed = {
        Path(each).resolve() for each in (sys.prefix, sys.base_prefix, Path(package.__file__).parents[2])
    }
    closed = {
        path: shut[-1]
        for path in needed
        if (shut := [up for up in path.parents if not up.stat().st_mode & 1])
    }
    steps = [["mount", "--bind", "-m", path, scratch / f"held{n}"] for n, path in enumerate(closed)]
    steps += [["mount", "-t", "tmpfs", "-o", "mode=755", "none", up] for up in set(closed.values())]
    steps += [["mount", "--bind", "-m", scratch / f"held{n}", path] for n, path in enumerate(closed)]
    steps.append(["exec", "setpriv", f"--reuid={ORDINARY}", f"--regid={ORDINARY}", "--clear-groups"])
    return [
        "unshare",
        "-m",
        "sh",
        "-c",
        " && ".join(shlex.join(map(str, step)) for step in steps) + ' "$@"',
        "sh",
    ]


@pytest.mark.parametrize("user", ["ordinary", pytest.param("root", marks=pytest.mark.thorough)])
def test_setup_doctor_and_a_kernel_work(user):
    with tempfile.TemporaryDirectory(prefix="cellwall-user-") as name:
        (scratch := Path(name)).chmod(0o755)
        python = make_environment(scratch / "venv").python
        copy_runsc(scratch)
        (project := scratch / "home" / "project").mkdir(parents=True)
        if user == "ordinary":
            prefix, uid = as_ordinary_user(scratch), os.geteuid() or ORDINARY
            for path in (project, project.parent):
                os.chown(path, uid, -1)
        else:
            prefix, uid = ["unshare", "-Ur"] * (os.geteuid() != 0), 0
        environ = {"HOME": str(project.parent), "PATH": f"{scratch}:{os.environ['PATH']}", "USER": "someone"}
        environ |= {"CELLWALL_RUNSC": "path", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(scratch)}
        make_source(scratch, "built")

        def run(*command):
            done = subprocess.run(
                [*prefix, *command], cwd=project, env=environ, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        assert "Ready" in run("cellwall", "setup", "--python", python)
        findings = json.loads(run("cellwall", "doctor", "--json", "--python", python))
        assert [each["verdict"] for each in findings if each["subject"] in ("sandbox", "checkpoints")] == [
            "ok"
        ] * 5
        assert run(sys.executable, "-c", SESSION, python).split() == [str(uid), str(uid), "mine"]
        assert (project.parent / ".local/share/cellwall/images").is_dir()


def test_doctor_and_jupyter_give_the_same_cause_when_user_namespaces_are_off(own_home):
    # The limit belongs to this test's own user namespace; the machine's is untouched.
    off = ["unshare", "-Ur", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh"]
    cause = "User namespaces are turned off on this machine"
    doctor = subprocess.run([*off, "cellwall", "doctor"], capture_output=True, text=True)
    assert doctor.returncode == 1 and cause in doctor.stdout and "sysctl" in doctor.stdout
    start = "from jupyter_client import KernelManager; KernelManager(kernel_name='sandboxed-python').start_kernel()"
    assert cause in subprocess.run([*off, sys.executable, "-c", start], capture_output=True, text=True).stderr
    assert list(own_home.running.iterdir()) == []
    assert "was released on" in (done := cellwall("doctor")).stdout and "pending" not in done.stderr


@pytest.mark.parametrize(("platform", "advice"), [("darwin", "virtual machine"), ("win32", "WSL 2")])
def test_other_systems_are_told_what_to_do(platform, advice):
    code = f"import sys, cellwall.cli; sys.platform = {platform!r}; sys.modules['fcntl'] = None; cellwall.cli.main()"
    done = subprocess.run([sys.executable, "-c", code, "doctor"], capture_output=True, text=True)
    assert done.returncode == 1 and advice in done.stderr and "Traceback" not in done.stderr
