"""What running a cell gives back. Everything in it has been through the supervisor's output filter."""

from dataclasses import dataclass, field
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.artifact import Artifact
from cellwall.sdk.grants import Request


@dataclass(frozen=True)
class StreamOutput:
    """A piece of printed text. A piece need not be a whole line."""

    name: str  # stdout or stderr.
    text: str


@dataclass(frozen=True)
class Result:
    """A displayed object, or the value of the cell's last expression, in each form that it offered."""

    data: dict[str, Any]  # By MIME type.
    metadata: dict[str, Any] = field(default_factory=dict)
    is_main_result: bool = False

    @property
    def text(self) -> str | None:
        return self.data.get("text/plain")

    @property
    def html(self) -> str | None:
        return self.data.get("text/html")

    @property
    def markdown(self) -> str | None:
        return self.data.get("text/markdown")

    @property
    def latex(self) -> str | None:
        return self.data.get("text/latex")

    @property
    def svg(self) -> str | None:
        return self.data.get("image/svg+xml")

    @property
    def png(self) -> str | None:
        """In base64, as notebooks and model APIs take it."""
        return self.data.get("image/png")

    @property
    def jpeg(self) -> str | None:
        """In base64."""
        return self.data.get("image/jpeg")

    @property
    def json(self) -> Any:
        return self.data.get("application/json")

    def __repr__(self) -> str:
        return f"<Result {(self.text or '')[:80]!r} as {', '.join(self.data)}>"


@dataclass(frozen=True)
class ExecutionError:
    """Why a cell failed. `code` is None for a Python exception, and set when Cellwall failed the cell."""

    name: str
    value: str
    traceback: str = field(repr=False)  # Without colours.
    code: ErrorCode | None = None
    state_lost: bool = False


class CellError(SandboxError):
    """A failed cell, raised on request. Its `code` is that of `error`, so None for a Python exception."""

    code: ErrorCode | None  # type: ignore[assignment]

    def __init__(self, error: ExecutionError) -> None:
        Exception.__init__(self, error)
        self.error = error
        self.code = error.code
        self.state_lost = error.state_lost
        self.message = error.value if error.code else f"{error.name}: {error.value}"
        self.add_note(f"In the sandbox:\n{error.traceback}")

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "state_lost": self.state_lost}


@dataclass(frozen=True)
class Logs:
    stdout: list[str]
    stderr: list[str]


Output = StreamOutput | Result | ExecutionError


@dataclass(frozen=True)
class Execution:
    outputs: list[Output]  # In order, as a notebook would show them when the cell ends.
    error: ExecutionError | None
    execution_count: int | None
    artifacts: list[Artifact]
    truncated: bool  # Whether output was cut at the `output_limit`.
    notes: list[str]  # What Cellwall has to say of the files, such as why one was not collected.
    requests: list[Request] = field(
        default_factory=list
    )  # With `ask`: what it was refused, and could be given.
    reused: bool = False  # Whether it was answered from the record of an earlier run.

    @property
    def results(self) -> list[Result]:
        return [each for each in self.outputs if isinstance(each, Result)]

    @property
    def text(self) -> str | None:
        """The value of the last expression, as text."""
        return next((each.text for each in reversed(self.results) if each.is_main_result), None)

    @property
    def logs(self) -> Logs:
        printed = [each for each in self.outputs if isinstance(each, StreamOutput)]
        return Logs(*([each.text for each in printed if each.name == name] for name in ("stdout", "stderr")))

    def raise_for_error(self) -> None:
        if self.error is not None:
            raise CellError(self.error)
