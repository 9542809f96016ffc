"""Finds out whether KVM can run the guest's kernel. A /dev/kvm that opens may still be unable to."""

import os
import select
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from cellwall.backends.microvm import qemu
from cellwall.backends.microvm.runtime import Runtime
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.home import Home

DEVICE = Path("/dev/kvm")
_PATIENCE = 1.5
_SIGN_OF_LIFE = b"Linux version"


def cpu_flags() -> set[str]:
    with open("/proc/cpuinfo") as lines:
        return set(next((line for line in lines if line.startswith("flags")), "").split()[2:])


def _refusal(cause: str) -> SandboxError:
    return SandboxError(
        ErrorCode.BACKEND_UNAVAILABLE,
        f"A microVM needs KVM, but {cause}. Use backend=gvisor, or accel=tcg for testing only.",
    )


def check_device(device: Path = DEVICE) -> None:
    """The checks that need no QEMU, so that nothing is downloaded in vain."""
    try:
        os.close(os.open(device, os.O_RDWR))
    except FileNotFoundError:
        raise _refusal(f"this machine has no {device}") from None
    except PermissionError:
        raise _refusal(f"this user may not open {device}; join the `kvm` group and log in again") from None
    except OSError as error:
        raise _refusal(f"{device} cannot be opened ({error.strerror})") from None
    if not cpu_flags() & {"vmx", "svm"}:
        raise _refusal(f"{device} is of no use here: the processor shows neither the vmx nor the svm flag")


def boot_failure(runtime: Runtime, accel: str, patience: float = _PATIENCE) -> str | None:
    """Start the real kernel, with nothing of the user's, and wait for its first line."""
    command = [*qemu.bare_machine(runtime.root, accel, "earlyprintk=serial"), "-m", "256", "-serial", "stdio"]
    env = {"QEMU_MODULE_DIR": str(Path(command[0]).parent)}
    said, deadline = b"", time.monotonic() + patience
    with subprocess.Popen(
        command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout is not None
        # After an internal error of KVM's, QEMU stays alive.
        while _SIGN_OF_LIFE not in said and b"KVM internal error" not in said:
            if not select.select([process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
                break
            if not (more := os.read(process.stdout.fileno(), 4096)):
                break
            said += more
        process.kill()
    if _SIGN_OF_LIFE in said:
        return None
    errors = [line for line in said.decode(errors="replace").splitlines() if "kvm" in line.lower()]
    return errors[0].strip() if errors else f"it showed no sign of life within {patience:g} s"


def require_kvm(home: Home, runtime: Runtime) -> None:
    """A success is remembered until the machine restarts."""
    check_device()
    memory = home.common.locks / "kvm-works"
    proof = Path("/proc/sys/kernel/random/boot_id").read_text() + runtime.digest
    with suppress(OSError):
        if memory.read_text() == proof:
            return
    if failure := boot_failure(runtime, "kvm"):
        raise _refusal(f"{DEVICE} could not run the guest's kernel ({failure})")
    memory.write_text(proof)
