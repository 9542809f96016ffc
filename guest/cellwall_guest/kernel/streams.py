"""ipykernel's stdout and stderr, without the system calls and thread hand-offs that do nothing."""

import os
from typing import Any

from ipykernel.iostream import OutStream

from cellwall_guest.kernel import internals


class SandboxStream(OutStream):
    is_forked = False
    _was_emptied = False  # By ipykernel's timer, whose message may not be queued yet.
    _may_skip = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        internals.offers(OutStream, "_is_master_process")
        self._may_skip = (
            internals.offers(OutStream, "_rotate_buffers")
            and internals.offers(self, "_buffers", "pub_thread")
            and internals.offers(self.pub_thread, "_events")
        )

    def _is_master_process(self) -> bool:
        """ipykernel asks for the process id on every write, and in gVisor that is most of a print's time."""
        return not SandboxStream.is_forked

    def _rotate_buffers(self) -> Any:
        self._was_emptied |= self._may_skip and bool(self._buffers)
        return super()._rotate_buffers()

    def flush(self) -> None:
        """ipykernel waits for its output thread at every flush, even with nothing to send."""
        if not self._may_skip or SandboxStream.is_forked or self._has_unsent_text():
            self._was_emptied = False
            super().flush()

    def _has_unsent_text(self) -> bool:
        is_queued = self.pub_thread is None or self.pub_thread._events
        return bool(self._buffers or self._was_emptied or is_queued)


os.register_at_fork(after_in_child=lambda: setattr(SandboxStream, "is_forked", True))
