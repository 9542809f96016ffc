"""ipykernel's stdout and stderr, without the system calls and thread hand-offs that do nothing."""

import os
import threading
from typing import Any

from ipykernel.iostream import OutStream

from cellwall_guest.kernel import internals
from cellwall_guest.kernel.channel import Channel


class SandboxStream(OutStream):
    is_forked = False
    channel: Channel | None = None  # Set if output takes the kernel's own channel.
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
        os.register_at_fork(after_in_child=self._begin_in_child)

    def _begin_in_child(self) -> None:
        SandboxStream.is_forked = True
        # Another thread may have been printing at the fork. It does not exist here, so its lock would
        # stay taken, and its text is the parent's to send.
        self._buffer_lock = threading.RLock()
        self._subprocess_flush_pending = False
        if self._may_skip:
            self._buffers.clear()

    def _is_master_process(self) -> bool:
        """ipykernel asks for the process id on every write, and in gVisor that is most of a print's time."""
        return not SandboxStream.is_forked

    def _rotate_buffers(self) -> Any:
        self._was_emptied |= self._may_skip and bool(self._buffers)
        return super()._rotate_buffers()

    def flush(self) -> None:
        """ipykernel waits for its output thread at every flush, even with nothing to send."""
        if self.channel is not None:
            if self._buffers or self._was_emptied:
                self._send_text(self.channel)
        elif not self._may_skip or SandboxStream.is_forked or self._has_unsent_text():
            self._was_emptied = False
            super().flush()

    def _flush(self) -> None:
        """ipykernel calls this from its timer, and after each write in a forked child."""
        if self.channel is None:
            super()._flush()
            return
        self._flush_pending = self._subprocess_flush_pending = False
        self._send_text(self.channel)

    def _send_text(self, channel: Channel) -> None:
        with channel.lock:
            for parent, text in self._flush_buffers():
                if text and self.session is not None:
                    if SandboxStream.is_forked:
                        self.session.pid = os.getpid()
                    self.session.send(self.pub_thread, "stream", {"name": self.name, "text": text}, parent)
            self._was_emptied = False

    def _has_unsent_text(self) -> bool:
        is_queued = self.pub_thread is None or self.pub_thread._events
        return bool(self._buffers or self._was_emptied or is_queued)
