"""What Cellwall needs of the real runsc, whichever release the suite is given."""

import json
import shutil
import subprocess

import pytest

from cellwall import SandboxError
from cellwall.backends.gvisor import bundle
from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.images import Image
from cellwall.store.templates import Origin
from support.kernels import cellwall

# Answers as a recent runsc does, and runs the real one except to restore. Cellwall takes only a binary.
CANNOT_RESTORE = r"""
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "--version")) return !puts("runsc version release-20990101.0");
    for (int each = 1; each < count; each++)
        if (!strcmp(arguments[each], "restore")) return fputs("this build cannot restore\n", stderr), 128;
    execv(REAL, arguments);
    return 1;
}
"""


@pytest.mark.thorough
def test_setup_keeps_the_earlier_runsc_when_a_new_one_cannot_restore(
    empty_home, environment, kernels, tmp_path
):
    flags = ["--python", environment.python]
    cellwall("setup", *flags)
    earlier = current_runtime(empty_home)
    real = shutil.copytree(tmp_path / "programs", tmp_path / "real") / "runsc"
    (tmp_path / "faulty.c").write_text(CANNOT_RESTORE)
    subprocess.run(["cc", f'-DREAL="{real}"', "-o", "programs/runsc", "faulty.c"], cwd=tmp_path, check=True)

    done = cellwall("setup", "--runsc", "path", *flags, check=False)
    assert done.returncode == 1 and f"runsc {earlier.version} stays in use" in done.stderr
    assert "release-20990101.0" in done.stderr and "this build cannot restore" in done.stderr
    assert current_runtime(empty_home) == earlier
    assert kernels.start(python=environment.python).value("%hibernate\n6 * 7") == 42

    done = cellwall("setup", "--runsc", "auto", "--preload", "absent", *flags, check=False)
    assert "No module named 'absent'" in done.stderr.splitlines()[-1], "the fault is not put down to runsc"
    assert "Warning: runsc release-20990101.0" in done.stderr and current_runtime(empty_home) == earlier


def test_a_guest_that_cannot_start_its_kernel_says_why(empty_home, environment, kernels):
    refuse = (
        "import os, sys; 'gvisor' in sys.argv and setattr(os, 'chroot', lambda path: os.mkdir('/proc/no'))"
    )
    (environment.packages / "refuse.pth").write_text(refuse)
    with pytest.raises(SandboxError, match=r"did not start\. The kernel's process could not .*'/proc/no'"):
        kernels.start(python=environment.python)


def test_a_restore_uses_the_description_that_was_saved(kernel):
    def description_in_use():
        (config,) = kernel.run_folder.glob("*/config.json")
        return json.loads(config.read_text())

    kernel.ok("x = 1\n%checkpoint a")
    store = Checkpoints(kernel.home)
    saved = store.find(str(kernel.folder / "analysis.ipynb"), "a")
    record = json.loads((store.folder(saved).snapshot / "description.json").read_text())
    assert "snapshot/description.json" in saved.files
    assert record["description"]["process"] == description_in_use()["process"]
    assert kernel.value("%restore a\nx") == 1
    assert record["description"]["process"] == description_in_use()["process"]


def test_a_stored_description_wins_and_a_snapshot_without_one_gets_that_of_its_day(tmp_path):
    image = Image("i", tmp_path, "/python", {"PATH": "/bin"}, {}, 0, 0)
    origin = Origin("gvisor", "r", "i", ["numpy"], {"LANG": "C"}, 2)
    held = [
        f"CAP_{name}"
        for name in ("DAC_OVERRIDE", "KILL", "MKNOD", "SETGID", "SETUID", "SYS_ADMIN", "SYS_PTRACE")
    ]
    bind = {"type": "bind", "options": ["rbind", "ro"]}
    assert bundle.placed(
        bundle.kept_with(tmp_path, image, origin), image, image, tmp_path / "i", tmp_path / "m"
    ) == {
        "ociVersion": "1.0.2",
        "root": {"path": str(tmp_path), "readonly": True},
        "hostname": "sandbox",
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": ["/python", "/opt/cellwall/start.py", "gvisor", "numpy"],
            "env": ["LANG=C", "PATH=/bin"],
            "cwd": "/",
            "noNewPrivileges": True,
            "capabilities": {"bounding": held, "effective": held, "permitted": held},
            "rlimits": [{"type": "RLIMIT_NOFILE", "hard": 1048576, "soft": 1048576}],
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/.cellwall", "type": "tmpfs", "source": "tmpfs"},
            {"destination": "/.cellwall/inputs", "source": str(tmp_path / "i"), **bind},
            {"destination": "/.cellwall/mounts", "source": str(tmp_path / "m"), **bind},
        ],
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")]},
    }
    of_another_release = bundle.describe(image, origin) | {"hostname": "other"}
    bundle.keep(of_another_release, tmp_path)
    assert bundle.kept_with(tmp_path, image, origin) == of_another_release
