"""What the interpreter would say to the questions that a page asks when it loads.

They are asked before it sleeps, so that opening a notebook need not wake it. asleep.py makes the replies.
"""

from contextlib import suppress
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import DEBUG_INFO
from cellwall.outputs import OutputFilter
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.session.core.asleep import HISTORY_KEPT
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.store.checkpoints.manifests import CheckpointManifest
from cellwall_guest.protocol.frames import Lane

QUESTION_PATIENCE = 10


class KnownAnswers:
    def __init__(
        self, starter: Starter, checkpoints: CheckpointFiles, output_filter: OutputFilter, slowness: float
    ) -> None:
        self._starter = starter
        self._checkpoints = checkpoints
        self._filter = output_filter
        self._patience = QUESTION_PATIENCE * slowness

    async def ask(self, guest: Guest) -> dict[str, Any]:
        """The answers to store with a guest that is about to sleep."""
        try:
            info = await guest.ask(Lane.CONTROL, "debug_request", DEBUG_INFO, self._patience)
            answers: dict[str, Any] = {"debug_info": self._filter.reply("debug_reply", info)}
            for key, raw in (("history", False), ("raw_history", True)):
                query = {"hist_access_type": "tail", "output": False, "raw": raw, "n": HISTORY_KEPT}
                history = await guest.ask(Lane.SHELL, "history_request", query, self._patience)
                answers[key] = self._filter.reply("history_reply", history).get("history", [])
        except TimeoutError:
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, "the interpreter is still at work") from None
        return answers

    def recall(self, sleep: CheckpointManifest | None) -> dict[str, Any]:
        """The answers stored with `sleep`, and the template's for the rest."""
        template = self._starter.template
        answers = {
            "kernel_info": self._filter.reply("kernel_info_reply", template.kernel_info),
            "debug_info": self._filter.reply("debug_reply", template.debug_info),
        }
        with suppress(SandboxError):
            answers |= self._checkpoints.record_of(sleep).answers if sleep else {}
        return answers
