"""A bare gVisor sandbox under a confinement, with none of the supervisor around it."""

import json
import shutil
import subprocess
from contextlib import contextmanager

MIB = 1 << 20

# Runs each line of its input, and answers when the line is done.
GUEST = """
import os, sys, time
MIB = 1 << 20
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
"""
JOIN = 'while [ "$1" != -- ]; do echo 0 > "$1" || exit; shift; done; shift; exec "$@"'


def joined(confinement, command):
    """The command, started inside the confinement."""
    return ["sh", "-c", JOIN, "sh", *confinement.join_files, "--", *command]


class BareSandbox:
    def __init__(self, runsc, folder):
        self.folder = folder
        self.runsc = [runsc, f"--root={folder}/state", "--network=none", "--ignore-cgroups"]
        self.runsc += ["--platform=systrap", "--overlay2=none"]

    def start(self, confinement, *command):
        self.process = subprocess.Popen(
            joined(confinement, ["unshare", "-Urm", *self.runsc, *command, "box"]),
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self.process.pid

    def run(self, line):
        """False if the sandbox ended before the line did."""
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline() == "done\n"

    def control(self, *arguments):
        command = [*self.runsc, *arguments, "box"]
        return subprocess.run(command, cwd=self.folder, check=False).returncode

    def checkpoint(self):
        return self.control("checkpoint", "--leave-running", "--compression=none", "--image-path=saved")

    def restore(self, confinement):
        self.stop()
        shutil.rmtree(self.folder / "state", ignore_errors=True)
        self.start(confinement, "restore", "--image-path=saved")

    def stop(self):
        # The sentry dies with the process that ran it, and its output closes when it has.
        self.process.kill()
        self.process.communicate()


@contextmanager
def bare_sandbox(runsc, folder, confinement):
    root = folder / "root"
    for name in ("usr", "tmp", "proc", "dev", "sys"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    spec = {
        "ociVersion": "1.0.0",
        "root": {"path": "root", "readonly": True},
        "process": {
            "args": ["/usr/bin/python3", "-I", "-S", "-c", GUEST],
            "cwd": "/",
            "user": {"uid": 1000, "gid": 1000},
        },
        "mounts": [
            {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]},
            {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]},
        ],
        "linux": {"namespaces": [{"type": name} for name in ("pid", "ipc", "uts", "mount", "network")]},
    }
    (folder / "config.json").write_text(json.dumps(spec))
    sandbox = BareSandbox(runsc, folder)
    sandbox.start(confinement, "run")
    try:
        assert sandbox.run("pass")
        yield sandbox
    finally:
        sandbox.stop()


def installed_runsc(folder):
    """The runsc that `cellwall setup` chose, or else one that is got into `folder`."""
    # Imported here because the virtual machine has no part of Cellwall but its limits.
    from cellwall.backends.gvisor.download import install_runtime
    from cellwall.backends.gvisor.runtime import chosen_runtime
    from cellwall.model.progress import silent
    from cellwall.store.home import Home

    if chosen := chosen_runtime(Home.current()):
        return chosen.path
    home = Home(folder / "home")
    return install_runtime(home, silent, source="path" if shutil.which("runsc") else "debian").path
