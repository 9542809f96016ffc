"""Builds an Execution from a cell's messages, as they come. No I/O."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cellwall.client.server import Server
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.reports.cards import ARTIFACTS_MIME, REQUESTS_MIME
from cellwall.sdk.artifact import Artifact
from cellwall.sdk.execution import Execution, ExecutionError, Output, Result, StreamOutput
from cellwall.sdk.grants import Request
from cellwall.store.home import Home

_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def without_colours(text: str) -> str:
    return _TERMINAL_CODE.sub("", text)


def _error_of(content: Mapping[str, Any]) -> ExecutionError:
    traceback = without_colours("\n".join(content.get("traceback", ())))
    return ExecutionError(content.get("ename", "Error"), content.get("evalue", ""), traceback)


class Gathering:
    def __init__(self, home: Home | Server, sandbox: str) -> None:
        self._sandbox = sandbox
        self._home = home
        self._outputs: list[Output] = []
        self._displays: dict[str, int] = {}  # By display id, the place of its latest showing.
        self._clear_at_next = False
        self._notes: list[str] = []

    def take(self, kind: str, content: Mapping[str, Any]) -> Output | None:
        """Gives the output that this message holds, if it holds one."""
        match kind:
            case "stream":
                return self._add(StreamOutput(content["name"], content["text"]))
            case "error":
                return self._add(_error_of(content))
            case "display_data" if ARTIFACTS_MIME in content["data"]:
                self._notes += content["data"][ARTIFACTS_MIME]["notes"]
            case "display_data" if REQUESTS_MIME in content["data"]:
                pass
            case "display_data" | "execute_result":
                result = self._add(Result(content["data"], content["metadata"], kind == "execute_result"))
                if display_id := content.get("transient", {}).get("display_id"):
                    self._displays[display_id] = len(self._outputs) - 1
                return result
            case "update_display_data":
                updated = Result(content["data"], content["metadata"])
                if (place := self._displays.get(content["transient"]["display_id"])) is not None:
                    self._outputs[place] = updated
                return updated
            case "clear_output" if content["wait"]:
                self._clear_at_next = True
            case "clear_output":
                self._clear()
        return None

    def _add(self, output: Output) -> Output:
        if self._clear_at_next:
            self._clear()
        self._outputs.append(output)
        return output

    def _clear(self) -> None:
        self._outputs, self._displays, self._clear_at_next = [], {}, False

    def finished(self, reply: Mapping[str, Any], own: Mapping[str, Any]) -> Execution:
        """`own` is the supervisor's word on the cell, which the guest cannot forge."""
        for page in reply.get("payload", ()):
            if page.get("source") == "page":
                self._add(Result(page["data"]))
        error = None
        if reply["status"] != "ok":
            shown = error = _error_of(reply)
            if failure := own["error"]:
                error = replace(error, code=ErrorCode(failure["code"]), state_lost=failure["state_lost"])
            self._settle(shown, error)
        artifacts = [Artifact._from(each, self._home, self._sandbox) for each in own["artifacts"]]
        count = reply.get("execution_count")
        requests = [Request._from(each) for each in own.get("requests", ())]
        return Execution(
            self._outputs,
            error,
            count,
            artifacts,
            own["truncated"],
            self._notes,
            requests,
            own.get("reused", False),
        )

    def _settle(self, shown: ExecutionError, error: ExecutionError) -> None:
        """Put the cell's error in place of the one that was published, which has no code."""
        for place in reversed(range(len(self._outputs))):
            if isinstance(each := self._outputs[place], ExecutionError) and each.name == shown.name:
                self._outputs[place] = error
                return
        self._outputs.append(error)

    def broken_off(self, cause: SandboxError) -> Execution:
        """For a cell whose supervisor went away."""
        reply = {
            "status": "error",
            "ename": "SandboxError",
            "evalue": cause.message,
            "traceback": [f"SandboxError: {cause} [{cause.code}]"],
        }
        return self.finished(reply, {"error": cause.to_json(), "artifacts": [], "truncated": False})
