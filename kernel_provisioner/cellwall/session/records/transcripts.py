"""What cells have shown, for a page that was not there to see it. No I/O.

Everything has a position in one count, which a stream advances by a character at a time. So a page can ask
for what came after its last answer, though the pieces of a stream are joined.

A page gets such cells from here alone. Their messages on iopub only tell it to ask again, so nothing is shown
twice or missed as it joins.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cellwall.model.messages import ClientMessage
from cellwall.store.checkpoints.manifests import new_id

Json = Mapping[str, Any]
_KINDS = ("stream", "display_data", "update_display_data", "execute_result", "error", "clear_output")
_ROOM = 16 << 20
_MOST_CELLS = 1000
_LONGEST_PIECE = 8000
_ENTRY_COST = 500


def _size_of(value: object) -> int:
    size, left = 0, [value]
    while left and size <= _ROOM:
        each = left.pop()
        size += 50 + (len(each) if isinstance(each, str) else 0)
        if isinstance(each, dict):
            left += [*each, *each.values()]
        elif isinstance(each, list):
            left += each
    return size


@dataclass(eq=False)
class _Entry:
    kind: str
    content: Json
    end: int  # Its position, or that of its last character.
    size: int

    def after(self, position: int) -> Json:
        content = self.content
        if self.kind == "stream":
            content = {**content, "text": content["text"][position - self.end :]}
        return {"type": self.kind, "content": content}


@dataclass(eq=False)
class _Transcript:
    request: str
    session: str | None  # Of the page that ran it. None for an agent's cell.
    cell_id: str | None
    code: str
    count: int
    position: int  # Of its latest change.
    changed: float = field(default_factory=time.time)
    is_running: bool = True
    is_cut: bool = False
    offered_at: int | None = None
    entries: deque[_Entry] = field(default_factory=deque)
    updates: dict[str, _Entry] = field(default_factory=dict)  # The latest for each display.

    def after(self, position: int) -> Json:
        assert self.offered_at is not None
        position = position if position >= self.offered_at else 0
        return {
            "request": self.request,
            "session": self.session,
            "cell_id": self.cell_id,
            "code": self.code,
            "count": self.count,
            "changed": self.changed,
            "is_running": self.is_running,
            "is_cut": self.is_cut,
            "outputs": [each.after(position) for each in self.entries if each.end > position],
        }


class Transcripts:
    def __init__(self, is_open: Callable[[str], bool], room: int = _ROOM) -> None:
        """`is_open` tells whether the page with that session id is still there."""
        self._is_open = is_open
        self._room = room
        self._id = new_id()
        self._position = 0
        self._all: dict[str, _Transcript] = {}  # By request, oldest first.
        self._of_cells: dict[str, _Transcript] = {}
        self._captors: dict[str, str] = {}  # By an Output widget's id, the request whose output it takes.

    def begin(self, message: ClientMessage, cell_id: str | None, count: int) -> None:
        """For a page's cell, which has an id, or an agent's, which has none."""
        for earlier in {self._all.get(message.id), self._of_cells.get(cell_id or "")}:
            if earlier is not None:
                self._drop(earlier)
        session = str(message.header.get("session")) if cell_id else None
        code, self._position = str(message.content.get("code")), self._position + 1
        self._all[message.id] = begun = _Transcript(message.id, session, cell_id, code, count, self._position)
        if cell_id:
            self._of_cells[cell_id] = begun
        self._room -= len(code)
        self._trim()

    def end(self, request: str, count: int | None) -> None:
        if (transcript := self._all.get(request)) is not None:
            transcript.is_running, transcript.count = False, count or transcript.count
            self._captors = {comm: each for comm, each in self._captors.items() if each != request}
            self._advance(transcript, 1)

    def hear(self, kind: str, content: Json, request: str) -> None:
        """All that is published, after the filter."""
        if (transcript := self._all.get(request)) is None:
            return
        if kind == "comm_msg" and transcript.is_running:
            self._note_captor(content, request)
        elif kind in _KINDS and request not in self._captors.values() and content.get("text") != "":
            self._add(transcript, kind, content)
            self._trim()

    def _note_captor(self, content: Json, request: str) -> None:
        state = data.get("state") if isinstance(data := content.get("data"), dict) else None
        if isinstance(state, dict) and "msg_id" in state:
            self._captors.pop(comm := str(content.get("comm_id")), None)
            if state["msg_id"] == request:
                self._captors[comm] = request

    def _add(self, transcript: _Transcript, kind: str, content: Json) -> None:
        entries, text = transcript.entries, content["text"] if kind == "stream" else ""
        last = entries[-1] if entries and entries[-1].end == self._position else None
        self._advance(transcript, len(text) or 1)
        is_more = last and kind == last.kind == "stream" and content["name"] == last.content["name"]
        if last and is_more and last.size < _LONGEST_PIECE:
            last.content, last.end = {**content, "text": last.content["text"] + text}, self._position
            last.size += len(text)
            self._room -= len(text)
            return
        if entries and entries[-1].kind == "clear_output":
            # Only now, since a clear may wait for the next output.
            while len(entries) > 1:
                self._remove(transcript, entries[0])
            transcript.is_cut = False
        entry = _Entry(kind, content, self._position, _ENTRY_COST + _size_of(content))
        if kind == "update_display_data":
            if earlier := transcript.updates.get(display := content["transient"]["display_id"]):
                self._remove(transcript, earlier)
            transcript.updates[display] = entry
        entries.append(entry)
        self._room -= entry.size

    def _advance(self, transcript: _Transcript, by: int) -> None:
        self._position += by
        transcript.position, transcript.changed = self._position, time.time()

    def _remove(self, transcript: _Transcript, entry: _Entry) -> None:
        transcript.entries.remove(entry)
        if entry.kind == "update_display_data":
            del transcript.updates[entry.content["transient"]["display_id"]]
        self._room += entry.size

    def _drop(self, transcript: _Transcript) -> None:
        del self._all[transcript.request]
        self._of_cells.pop(transcript.cell_id or "", None)
        self._room += len(transcript.code) + sum(each.size for each in transcript.entries)

    def _trim(self) -> None:
        """Cells that have ended go first, and then the start of a running one's output."""
        while self._room < 0 or len(self._all) > _MOST_CELLS:
            ended = (each for each in self._all.values() if not each.is_running)
            oldest = next(ended, None) or next(iter(self._all.values()))
            if oldest.is_running and oldest.entries:
                self._remove(oldest, oldest.entries[0])
                oldest.is_cut = True
            else:
                self._drop(oldest)

    def after(self, cursor: str | None) -> Json:
        """Agents' cells, and those whose page has gone. `cursor` is from the last answer."""
        own, _, number = (cursor or "").partition("-")
        position = int(number) if own == self._id and number.isdecimal() and len(number) < 20 else 0
        for each in self._all.values():
            if each.offered_at is None and not (each.session and self._is_open(each.session)):
                each.offered_at = each.position = self._position = self._position + 1
        news = [each for each in self._all.values() if each.offered_at and each.position > position]
        return {"cursor": f"{self._id}-{self._position}", "cells": [each.after(position) for each in news]}
