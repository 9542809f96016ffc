"""Gathers what the agent reports of a command's output. No I/O."""

import base64
import codecs
from typing import Any

from cellwall_guest.protocol.commands import KEPT, Ends, Progress

STREAMS = ("stdout", "stderr")
_FOR_THE_MARK = 25  # From each end, so that the text with its mark is within the limit.


def _mark(size: int) -> str:
    return f"\n[… {size:,} bytes cut …]\n"


def _text(ends: Ends) -> str:
    if not ends.lost:
        return (ends.head + ends.tail).decode(errors="replace")
    head, tail = ends.head[:-_FOR_THE_MARK], ends.tail[_FOR_THE_MARK:]
    cut = _mark(ends.total - len(head) - len(tail))
    return head.decode(errors="replace") + cut + tail.decode(errors="replace")


class CommandOutput:
    def __init__(self, output_limit: int) -> None:
        self.offsets = [0, 0]
        self.exit_code: int | None = None
        self.timed_out = False
        self.room = output_limit  # For what is passed on as it comes.
        self._ends = [Ends(min(KEPT, output_limit)) for _ in STREAMS]
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in STREAMS]

    def take(self, progress: Progress) -> list[tuple[str, str]]:
        """Gives the streams' new text. Raises ValueError."""
        news = []
        for place, (name, (start, encoded)) in enumerate(zip(STREAMS, progress.pieces, strict=True)):
            if not 0 <= start < 1 << 50 or abs(progress.exit_code or 0) > 255:
                raise ValueError("a number is out of range")
            data, skipped = base64.b64decode(encoded), max(0, start - self.offsets[place])
            self._ends[place].add(data, skipped)
            self.offsets[place] = start + len(data)
            text = self._decoders[place].decode(data[: max(0, self.room)], progress.exit_code is not None)
            if self.room > 0 and (text or skipped):
                news.append((name, (_mark(skipped) if skipped else "") + text))
            self.room -= len(data)
        self.exit_code, self.timed_out = progress.exit_code, progress.timed_out
        return news

    def result(self) -> dict[str, Any]:
        return dict(zip(STREAMS, map(_text, self._ends), strict=True)) | {
            "exit_code": self.exit_code,
            "truncated": any(each.lost for each in self._ends),
            "artifacts": [],
        }
