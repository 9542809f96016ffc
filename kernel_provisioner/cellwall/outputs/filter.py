"""The filter that the supervisor puts between one guest and all of its clients."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from cellwall.outputs import notes
from cellwall.outputs.allowance import Allowance, Libraries, Scripts
from cellwall.outputs.bundle import PLAIN, WIDGET_VIEW, clean_bundle, with_note
from cellwall.outputs.cells import clean_cell_output
from cellwall.outputs.comms import CommTable
from cellwall.outputs.message import Output, as_dict
from cellwall.outputs.replies import clean_debug_event, clean_reply


class OutputFilter:
    """Accepts any JSON from the guest, and raises for none of it."""

    def __init__(self, scripts: Scripts, libraries: Libraries = lambda name: None) -> None:
        self._scripts = scripts
        self._libraries = libraries
        self._comms = CommTable()
        self._pages: set[str] = set()

    def meet_page(self, session: str) -> None:
        """The client with this session id is a page with our extension."""
        self._pages.add(session)
        self._comms.may_seal = self._scripts != "block"

    def _allowance(self, session: str) -> Allowance:
        return Allowance(self._scripts, libraries=self._libraries, page_helps=session in self._pages)

    @property
    def comms(self) -> Mapping[str, str]:
        """The target name of each open comm, by id."""
        return MappingProxyType(self._comms.targets)

    def published(self, output: Output, session: str = "") -> list[Output]:
        """What may be published for one iopub message of the guest's: it, a note, both or nothing.

        `session` is that of the client whose request it answers.
        """
        msg_type, content, allowance = output.msg_type, output.content, self._allowance(session)
        match msg_type:
            case "comm_open" | "comm_msg" | "comm_close":
                return self._comms.from_guest(output, allowance)
            case "clear_output":
                return [Output(msg_type, {"wait": bool(content.get("wait"))})]
            case "debug_event":
                return [Output(msg_type, clean_debug_event(content))]
            case "display_data" | "update_display_data":
                display_id = as_dict(content.get("transient")).get("display_id")
                transient = {"display_id": display_id} if isinstance(display_id, str) else {}
                if not transient and msg_type == "update_display_data":
                    return []
                return [self._shown(msg_type, {**clean_bundle(content, allowance), "transient": transient})]
        cleaned = clean_cell_output(msg_type, content, allowance)
        return [self._shown(msg_type, cleaned)] if cleaned else []

    def reply(self, msg_type: str, content: dict[str, Any], session: str = "") -> dict[str, Any]:
        """Well-formed content for a shell or control reply, or for an `input_request`."""
        return clean_reply(msg_type, content, self._comms.targets, self._allowance(session))

    def from_client(self, msg_type: str, content: dict[str, Any]) -> None:
        """Call with each `comm_open` and `comm_close` that a client sends, before the guest has it."""
        self._comms.from_client(msg_type, content)

    def save(self) -> dict[str, Any]:
        """JSON to keep with a checkpoint."""
        return {"comms": self._comms.save()}

    def load(self, state: Mapping[str, Any]) -> None:
        """Follow the guest to a checkpoint, or with `{}` to a fresh start."""
        self._comms.load(as_dict(state.get("comms")))

    def _shown(self, msg_type: str, content: dict[str, Any]) -> Output:
        """Where a widget was withheld, show its still picture if it has one, or else say why."""
        data = content.get("data", {})
        comm = self._comms.get(data[WIDGET_VIEW]["model_id"]) if WIDGET_VIEW in data else None
        if comm and comm.withheld:
            del data[WIDGET_VIEW]
            if data.keys() <= {PLAIN}:
                content["data"] = with_note(data, notes.foreign_widget(comm.withheld))
        return Output(msg_type, content)
