"""Which comms are open and what each one is. A message is judged by this table, never by its own word."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cellwall.outputs import notes, sealed_widgets
from cellwall.outputs.allowance import Allowance, TooComplex
from cellwall.outputs.bundle import WIDGET_ID, with_note
from cellwall.outputs.message import Output, as_dict, as_list, as_text
from cellwall.outputs.widget_models import MODELS
from cellwall.outputs.widget_state import WidgetState, clean_state, placeholder

WIDGET = "jupyter.widget"
CONTROL = "jupyter.widget.control"

MAX_COMMS = 100_000
MAX_NAME = 128

# Browser extensions register these targets, and take what arrives as markup, script or commands.
_PAGE_TARGETS = re.compile(r"jupyter|ipython|cellwall|bokeh|hv-|holoviews|pyviz|panel|dash$|matplotlib", re.I)
_MODULE = re.compile(r"[A-Za-z0-9@/._-]{1,60}")


@dataclass(frozen=True, slots=True)
class Comm:
    target: str
    model: str = ""  # a core widget's model
    withheld: str = ""  # the module of any other widget

    @property
    def is_sealed(self) -> bool:
        """Then `model` is the kind of its frame."""
        return self.model in sealed_widgets.MODULES


class CommTable:
    def __init__(self) -> None:
        self._open: dict[str, Comm] = {}
        self.targets: dict[str, str] = {}
        # A page can still hold a widget that was closed, or lost in a restore. If its id came back
        # as another model, text that was checked for a Text widget could reach an HTML one.
        self._ever_shown: dict[str, Comm] = {}
        self.may_seal = False  # Whether a page that can show a sealed widget has come.

    def get(self, comm_id: str) -> Comm | None:
        return self._open.get(comm_id)

    def from_guest(self, output: Output, allowance: Allowance) -> list[Output]:
        comm_id = as_text(output.content.get("comm_id"))
        try:
            if output.msg_type == "comm_open":
                return self._opened(comm_id, output, allowance)
            if not (comm := self._open.get(comm_id)):
                return []
            if output.msg_type == "comm_close":
                self._remove(comm_id)
            if not _PAGE_TARGETS.match(comm.target):
                return [_plain(output, {"comm_id": comm_id})]
            if output.msg_type == "comm_close":
                return [Output("comm_close", {"comm_id": comm_id, "data": {}})]
            if comm.target == CONTROL:
                return self._all_states(comm_id, output, allowance)
            return self._widget_message(comm_id, comm, output, allowance) if comm.target == WIDGET else []
        except TooComplex:
            return [_note(notes.TOO_COMPLEX)]

    def from_client(self, msg_type: str, content: dict[str, Any]) -> None:
        comm_id = as_text(content.get("comm_id"))
        if msg_type in ("comm_open", "comm_close"):
            self._remove(comm_id)
        if msg_type == "comm_open":
            self._add(comm_id, _describe(content))

    def save(self) -> dict[str, list[str]]:
        return {comm_id: [comm.target, comm.model, comm.withheld] for comm_id, comm in self._open.items()}

    def load(self, saved: Mapping[str, Any]) -> None:
        self._open.clear()
        self.targets.clear()
        for comm_id, entry in saved.items():
            match entry:
                case [str(target), str(model), str(withheld)]:
                    if target != WIDGET or model in MODELS or model in sealed_widgets.MODULES or withheld:
                        self._add(comm_id, Comm(target, model, withheld))

    def _add(self, comm_id: str, comm: Comm) -> bool:
        if not 0 < len(comm_id) <= MAX_NAME or len(comm.target) > MAX_NAME or self._is_full(comm_id):
            return False
        if comm_id in self._open or self._ever_shown.get(comm_id, comm) != comm:
            return False
        if comm.target == WIDGET:
            if not WIDGET_ID.fullmatch(comm_id):
                return False
            self._ever_shown[comm_id] = comm
        self._open[comm_id] = comm
        self.targets[comm_id] = comm.target
        return True

    def _is_full(self, comm_id: str) -> bool:
        no_history_left = comm_id not in self._ever_shown and len(self._ever_shown) >= MAX_COMMS
        return len(self._open) >= MAX_COMMS or no_history_left

    def _remove(self, comm_id: str) -> None:
        self._open.pop(comm_id, None)
        self.targets.pop(comm_id, None)

    def _model_of(self, comm_id: str) -> str:
        comm = self._open.get(comm_id)
        return comm.model if comm else ""

    def _opened(self, comm_id: str, output: Output, allowance: Allowance) -> list[Output]:
        comm = _describe(output.content)
        # A restore opens a widget again, and one that was withheld then stays so.
        was_withheld = self._ever_shown.get(comm_id, comm).withheld
        if comm.is_sealed and (was_withheld or not self.may_seal):
            comm = Comm(WIDGET, withheld=sealed_widgets.MODULES[comm.model])
        if comm.target != WIDGET and _PAGE_TARGETS.match(comm.target):
            return [_note(notes.comm_target(comm.target))]
        if not self._add(comm_id, comm):
            return [_note(notes.TOO_MANY_COMMS)] if self._is_full(comm_id) else []
        # `target_module` is left out: it names code for the browser to load.
        content = {"comm_id": comm_id, "target_name": comm.target}
        if comm.target != WIDGET:
            return [_plain(output, content)]
        try:
            state = self._clean(comm, _state_in(output), allowance)
        except TooComplex:
            self._remove(comm_id)
            raise
        return _state_messages("comm_open", content, {}, state)

    def _widget_message(self, comm_id: str, comm: Comm, output: Output, allowance: Allowance) -> list[Output]:
        data = as_dict(output.content.get("data"))
        method = data.get("method")
        if method == "custom" and comm.is_sealed:
            message = {"comm_id": comm_id, "data": {"method": "custom", "content": data.get("content")}}
            return [Output("comm_msg", message, {}, output.buffers)]
        if method == "custom" and data.get("content") in ({"do": "focus"}, {"do": "blur"}):
            custom = {"method": "custom", "content": data["content"]}
            return [Output("comm_msg", {"comm_id": comm_id, "data": custom})]
        if method not in ("update", "echo_update"):
            return []
        state = _state_in(output)
        if comm.withheld and "_model_name" not in state.fields:
            return []
        cleaned = self._clean(comm, state, allowance)
        return _state_messages("comm_msg", {"comm_id": comm_id}, {"method": method}, cleaned)

    def _all_states(self, comm_id: str, output: Output, allowance: Allowance) -> list[Output]:
        """The answer to a page that has just loaded and asks for every widget at once."""
        data = as_dict(output.content.get("data"))
        if data.get("method") != "update_states":
            return []
        binary: dict[str, list[tuple[list[Any], bytes]]] = {}
        for path, buffer in zip(as_list(data.get("buffer_paths")), output.buffers, strict=False):
            match path:
                case [str(widget_id), "state", *place]:
                    binary.setdefault(widget_id, []).append((place, buffer))
        states, paths, buffers = {}, [], []
        for widget_id, entry in as_dict(data.get("states")).items():
            comm = self._open.get(widget_id)
            if not comm or comm.target != WIDGET:
                continue
            fields = {**as_dict(as_dict(entry).get("state")), "_model_name": comm.model}
            try:
                state = self._clean(comm, _state_of(fields, binary.get(widget_id, [])), allowance)
            except TooComplex:
                break
            states[widget_id] = {
                "model_name": state.fields["_model_name"],
                "model_module": state.fields["_model_module"],
                "model_module_version": state.fields["_model_module_version"],
                "state": state.fields,
            }
            paths += [[widget_id, "state", *place] for place, _ in state.binary]
            buffers += [buffer for _, buffer in state.binary]
        answer = {"method": "update_states", "states": states, "buffer_paths": paths}
        return [Output("comm_msg", {"comm_id": comm_id, "data": answer}, {}, buffers)]

    def _clean(self, comm: Comm, state: WidgetState, allowance: Allowance) -> WidgetState:
        if comm.withheld:
            return placeholder(notes.foreign_widget(comm.withheld))
        if comm.is_sealed:
            return sealed_widgets.sealed_state(comm.model, state.fields, state.buffers, allowance)
        return clean_state(comm.model, state, self._model_of, allowance)


def _describe(content: dict[str, Any]) -> Comm:
    target = as_text(content.get("target_name"))
    if target != WIDGET:
        return Comm(target)
    state = as_dict(as_dict(content.get("data")).get("state"))
    model, module = as_text(state.get("_model_name")), as_text(state.get("_model_module"))
    if model in MODELS and MODELS[model][0] == module:
        return _CORE_WIDGETS[model]
    if kind := sealed_widgets.KINDS.get((module, model)):
        return Comm(WIDGET, kind)
    return Comm(WIDGET, withheld=module if _MODULE.fullmatch(module) else "elsewhere")


# Shared, since a notebook can make tens of thousands of widgets.
_CORE_WIDGETS = {model: Comm(WIDGET, model) for model in MODELS}


def _state_in(output: Output) -> WidgetState:
    data = as_dict(output.content.get("data"))
    places = map(as_list, as_list(data.get("buffer_paths")))
    return _state_of(as_dict(data.get("state")), list(zip(places, output.buffers, strict=False)))


def _state_of(fields: dict[str, Any], buffers: list[tuple[list[Any], bytes]]) -> WidgetState:
    """A buffer can be aimed at any field, so a core widget gets only the one that media widgets need."""
    value = next((bytes(buffer) for place, buffer in buffers if place == ["value"]), None)
    return WidgetState(fields, value, buffers=buffers)


def _state_messages(
    msg_type: str, content: dict[str, Any], data: dict[str, Any], state: WidgetState
) -> list[Output]:
    buffers = [buffer for _, buffer in state.binary]
    data = {**data, "state": state.fields, "buffer_paths": [place for place, _ in state.binary]}
    metadata = {"version": "2.1.0"} if msg_type == "comm_open" else {}
    message = Output(msg_type, {**content, "data": data}, metadata, buffers)
    return [message, _note(state.note)] if state.note else [message]


def _plain(output: Output, content: dict[str, Any]) -> Output:
    metadata = {key: value for key, value in as_dict(output.metadata).items() if key != "cellwall"}
    data = output.content.get("data")
    return Output(
        output.msg_type, {**content, "data": {} if data is None else data}, metadata, output.buffers
    )


def _note(note: str) -> Output:
    return Output("display_data", {"data": with_note({}, note), "metadata": {}, "transient": {}})
