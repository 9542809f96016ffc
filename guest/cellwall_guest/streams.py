"""ipykernel's stdout and stderr, without the system calls and thread hand-offs that do nothing."""

import os
from typing import Any

from ipykernel.iostream import OutStream


class SandboxStream(OutStream):
    is_forked = False
    _was_emptied = False  # By ipykernel's timer, whose message may not be queued yet.

    def _is_master_process(self) -> bool:
        """ipykernel asks for the process id on every write, and in gVisor that is most of a print's time."""
        return not SandboxStream.is_forked

    def _rotate_buffers(self) -> Any:
        self._was_emptied |= bool(self._buffers)
        return super()._rotate_buffers()

    def flush(self) -> None:
        """ipykernel waits for its output thread at every flush, even with nothing to send."""
        is_queued = getattr(self.pub_thread, "_events", True)
        if getattr(self, "_buffers", True) or self._was_emptied or is_queued or SandboxStream.is_forked:
            self._was_emptied = False
            super().flush()


os.register_at_fork(after_in_child=lambda: setattr(SandboxStream, "is_forked", True))
