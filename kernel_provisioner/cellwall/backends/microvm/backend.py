"""Runs a sandbox in a virtual machine."""

import re
from pathlib import Path

from cellwall.backends.gvisor import diagnosis
from cellwall.backends.microvm import disks, kvm
from cellwall.backends.microvm.instance import MicrovmInstance
from cellwall.backends.microvm.runtime import chosen_runtime, stored_runtime
from cellwall.backends.protocol import Launch
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.progress import Progress
from cellwall.model.units import format_size
from cellwall.store.home import Home
from cellwall.store.templates import Origin
from cellwall.workspace.inbound.file_system import Source

_EMULATED = (
    "This microVM is emulated in software (accel=tcg), which is for testing only: it is slow, and QEMU "
    "does not treat emulation as a security boundary."
)


class MicrovmBackend:
    def __init__(self, home: Home, accel: str, memory: int, source: Source | None = None) -> None:
        self._source = source or Source()
        self._home = home
        self._accel = accel
        self._memory = memory >> 20 << 20
        self.title = "microVM" if accel == "kvm" else "microVM (for testing)"
        self.caveat = None if accel == "kvm" else _EMULATED
        self.slowness = 1 if accel == "kvm" else 10
        self.machine: dict[str, str | int] = {"accel": accel, "memory": self._memory}
        if accel == "kvm":
            self.machine["cpu"] = " ".join(sorted(kvm.cpu_flags()))

    def runtime(self) -> str:
        if self._accel == "kvm":
            kvm.check_device()
        if (runtime := chosen_runtime(self._home)) is None:
            raise SandboxError(
                ErrorCode.BACKEND_UNAVAILABLE,
                "A microVM needs QEMU and a guest kernel, and Cellwall's copies are missing or damaged. "
                "Run `cellwall setup --backend microvm` to get them.",
            )
        if self._accel == "kvm":
            kvm.require_kvm(self._home, runtime)
        return runtime.digest

    def _programs(self, origin: Origin) -> Path:
        return self._home.runtimes / origin.runtime / "root"

    def prepare(self, origin: Origin, progress: Progress) -> None:
        try:
            disks.pack_image(self._home, origin.image, self._programs(origin), progress)
        except OSError as error:
            raise SandboxError(
                ErrorCode.BACKEND_UNAVAILABLE, f"The image could not be packed: {error}."
            ) from None

    def objection(self, origin: Origin) -> str | None:
        saved = origin.machine
        if saved["accel"] != self._accel:
            return f"it was made with accel={saved['accel']}"
        if int(saved["memory"]) > self._memory:
            return f"it needs a kernel whose `memory` is at least {format_size(int(saved['memory']))}"
        if lacking := set(str(saved.get("cpu", "")).split()) - kvm.cpu_flags():
            return f"this processor lacks {', '.join(sorted(lacking)[:5])}"
        if (
            not stored_runtime(self._home, origin.runtime)
            or not disks.root_disk(self._home, origin.image).exists()
        ):
            return f"the QEMU or the root disk that it was made with is no longer in {self._home.path}"
        return None

    def start(self, launch: Launch) -> MicrovmInstance:
        return MicrovmInstance(self._home, launch, self._programs(launch.origin), self._source)

    def explain(self, log: str) -> str:
        # The console is a terminal, so Python 3.13 and later colour their tracebacks.
        return diagnosis.explain(re.sub(r"\x1b\[[\d;]*m", "", log))
