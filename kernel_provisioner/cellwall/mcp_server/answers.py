"""Turns what a sandbox did into a tool's answer, within a budget. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mcp.types import CallToolResult, ContentBlock, ImageContent, ResourceLink, TextContent

from cellwall.mcp_server.folding import as_on_a_terminal, without_library_frames
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import shown
from cellwall.model.units import format_size
from cellwall.outputs.text import without_surrogates
from cellwall.sdk import Artifact, CommandResult, Execution, ExecutionError, Request, Result, StreamOutput
from cellwall.sdk.gathering import without_colours

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# In base64. Model APIs refuse an image of over 5 MB, and the whole conversation with it.
MAX_IMAGE = 4_000_000
_MAX_IMAGES = 8
_MAX_LINKS = 20
_SIGNATURES = ("iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR")
_STATE_LOST = "State was lost: every variable and import is gone. Run your setup again."
_OUTPUT_LIMIT = "[The output reached the sandbox's limit, and the rest was dropped.]"
_MIDDLE_CUT = "[The output was too long, and its middle was dropped.]"


def within(text: str, budget: int) -> str:
    """Both ends are kept, since an error or a total comes last."""
    if len(text) <= budget:
        return text
    half = budget // 2
    cut = len(text) - 2 * half
    return f"{text[:half]}\n[… {cut:,} characters cut here; print less, or write to a file …]\n{text[-half:]}"


def image_type(encoded: str) -> str | None:
    """By its first bytes, since a model API refuses an image that is not what it is said to be."""
    return next(
        (t for t, start in zip(IMAGE_TYPES, _SIGNATURES, strict=True) if encoded.startswith(start)), None
    )


def uri_of(artifact: Artifact) -> str:
    return f"cellwall://artifacts/{artifact.sha256}"


@dataclass
class Answer:
    text: str = ""  # From the guest, so it is cut to the budget.
    remarks: list[str] = field(default_factory=list)  # Cellwall's own, which are never cut away.
    images: list[ImageContent] = field(default_factory=list)
    artifacts: Sequence[Artifact] = ()
    failed: bool = False
    error: SandboxError | None = None

    def add_image(self, encoded: str) -> str:
        """Gives the words that stand for it in the text."""
        encoded = "".join(encoded.split())
        if (mime := image_type(encoded)) is None:
            return "[An image was left out: it is not a PNG, JPEG, GIF or WebP.]"
        if len(encoded) > MAX_IMAGE:
            return "[An image was left out: it is over 3 MB. Make it smaller.]"
        if len(self.images) == _MAX_IMAGES:
            return f"[An image was left out: one answer holds {_MAX_IMAGES}.]"
        self.images.append(ImageContent(type="image", data=encoded, mime_type=mime))
        return f"[Image {len(self.images)}]"

    def _files(self) -> list[str]:
        lines = [
            f"Wrote {each.path[-200:]!r} ({format_size(each.size)}): {uri_of(each)}"
            for each in self.artifacts[:_MAX_LINKS]
        ]
        more = len(self.artifacts) - len(lines)
        return [*lines, f"Wrote {more:,} more files."] if more else lines

    def result(self, budget: int) -> CallToolResult:
        lines = [within(self.text, budget).rstrip("\n"), *self.remarks, *self._files()]
        if error := self.error:
            lost = "true" if error.state_lost else "false"
            lines += [f"Sandbox error (code: {error.code}, state_lost: {lost}). {error}"]
            if error.state_lost:
                lines.append(_STATE_LOST)
        text = without_surrogates("\n".join(filter(None, lines))) or "(no output)"
        links = [
            ResourceLink(
                type="resource_link", uri=uri_of(each), name=each.path, mime_type=each.mime, size=each.size
            )
            for each in self.artifacts[:_MAX_LINKS]
        ]
        content: list[ContentBlock] = [TextContent(type="text", text=text), *self.images, *links]
        # Not as structured content: some clients show the model that in place of the text and images.
        own: dict[str, Any] = {
            "error": error.to_json() if error else None,
            "truncated": len(self.text) > budget,
        }
        return CallToolResult(
            content=content, is_error=self.failed or error is not None, _meta={"cellwall": own}
        )


def _shown(answer: Answer, result: Result) -> str:
    if image := next((result.data[mime] for mime in IMAGE_TYPES if mime in result.data), None):
        return answer.add_image(image)
    if "<iframe" in (result.html or ""):
        return "[An output that needs a browser was left out. Draw with matplotlib to see a plot.]"
    text = result.text or ""
    if not text or text.startswith("<IPython."):
        if result.json is not None:
            return str(result.json)
        return result.markdown or result.latex or result.html or f"[Shown as {', '.join(result.data)}]"
    return text


def of_execution(execution: Execution) -> Answer:
    answer = Answer(artifacts=execution.artifacts, failed=execution.error is not None)
    parts: list[str] = []
    for output in execution.outputs:
        if isinstance(output, StreamOutput):
            parts.append(output.text)
            continue
        if isinstance(output, ExecutionError):
            # Cellwall's own last line is said apart, where no cut can reach it.
            block = output.traceback.rpartition("SandboxError: ")[0] if output.code else output.traceback
            block = without_library_frames(without_colours(block))
        else:
            block = _shown(answer, output)
        parts.append(("\n" if parts and not parts[-1].endswith("\n") else "") + block + "\n")
    answer.text = as_on_a_terminal(without_colours("".join(parts)))
    answer.remarks = [_OUTPUT_LIMIT] if execution.truncated else []
    answer.remarks += [note[:500] for note in execution.notes]
    if (error := execution.error) and error.code:
        answer.error = SandboxError(ErrorCode(error.code), error.value, error.state_lost)
    return answer


def of_request(request: Request, sandbox_id: str) -> str:
    return (
        f"Request {request.id} ({request.kind}): {shown(request.subject)[:500]}. You cannot answer it. "
        "If the task needs it, tell the user, who can allow it in their notebook or run: "
        f"cellwall allow {request.id} --sandbox {sandbox_id}"
    )


def of_command(result: CommandResult) -> Answer:
    text = "\n".join(
        filter(None, [result.stdout.rstrip("\n"), result.stderr and f"stderr:\n{result.stderr}"])
    )
    has_ended = result.exit_code is not None
    outcome = f"Exit code: {result.exit_code}" if has_ended else "It is still running."
    remarks = [_MIDDLE_CUT, outcome] if result.truncated else [outcome]
    text = as_on_a_terminal(without_colours(text))
    return Answer(text, remarks, artifacts=result.artifacts, failed=bool(result.exit_code))
