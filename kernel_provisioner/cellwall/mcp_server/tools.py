"""The tools. A method's docstring is its description for the model."""

import base64
import binascii
import codecs
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from cellwall.mcp_server import answers
from cellwall.mcp_server.answers import Answer
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_duration, format_size
from cellwall.sdk import AsyncSandbox, CommandTimeout
from cellwall.sdk.launch import Plan
from cellwall.sdk.one_shot import used_once
from cellwall.store.checkpoints.names import check_name

Code = Annotated[str, Field(description="Python source.")]
Command = Annotated[str, Field(description="A line or a script for bash.")]
Timeout = Annotated[float | None, Field(gt=0, description="Seconds. It can only shorten the limit.")]
Path = Annotated[str, Field(description="A path in the sandbox. A relative one starts at /workspace.")]
Files = Annotated[dict[str, str] | None, Field(description="Text files to write first, by path.")]
Env = Annotated[dict[str, str] | None, Field(description="More environment variables.")]
Stdin = Annotated[str | None, Field(description="All of its input.")]
Background = Annotated[
    bool, Field(description="Return at once with its pid, as for a server. It has no time limit.")
]
Encoding = Literal["text", "base64"]

_MAX_READ = 64 << 20


def _refusal(message: str) -> SandboxError:
    return SandboxError(ErrorCode.INVALID_ARGUMENT, message)


def _shortened(limit: float | None, asked: float | None) -> float | None:
    """A longer timeout is lowered, not refused: most code that asks for one does not need it."""
    return min(filter(None, (limit, asked)), default=None)


def _with_limit_said(answer: Answer, limit: float | None, asked: float | None) -> Answer:
    if limit and asked and asked > limit:
        answer.remarks.append(f"The timeout was lowered to the limit of {format_duration(limit)}.")
    return answer


async def _python(sandbox: AsyncSandbox, code: str, limit: float | None, asked: float | None) -> Answer:
    execution = await sandbox.run_code(code, _shortened(limit, asked))
    answer = answers.of_execution(execution)
    answer.remarks += [answers.of_request(each, sandbox.sandbox_id) for each in execution.requests]
    return _with_limit_said(answer, limit, asked)


async def _command(
    sandbox: AsyncSandbox, command: str, limit: float | None, asked: float | None, env: Env, stdin: Stdin
) -> Answer:
    try:
        result = await sandbox.commands.run(command, _shortened(limit, asked), env=env, stdin=stdin)
        answer = answers.of_command(result)
    except CommandTimeout as late:
        answer = replace(answers.of_command(late.result), error=late)
    return _with_limit_said(answer, limit, asked)


class OneShotTools:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._limit = plan.settings.limits.cell_timeout

    def _sandbox(self, files: Mapping[str, str] | None) -> AbstractAsyncContextManager[AsyncSandbox]:
        return used_once(self._plan, files or {})

    async def run_python(self, code: Code, files: Files = None, timeout: Timeout = None) -> Answer:
        async with self._sandbox(files) as sandbox:
            return await _python(sandbox, code, self._limit, timeout)

    async def run_command(
        self,
        command: Command,
        files: Files = None,
        timeout: Timeout = None,
        env: Env = None,
        stdin: Stdin = None,
    ) -> Answer:
        async with self._sandbox(files) as sandbox:
            return await _command(sandbox, command, self._limit, timeout, env, stdin)


class StatefulTools:
    def __init__(
        self,
        sandbox: Callable[[], AbstractAsyncContextManager[AsyncSandbox]],
        limit: float | None,
        budget: int,
    ) -> None:
        self.sandbox = self._sandbox = sandbox
        self.limit = self._limit = limit
        self._budget = budget

    async def run_python(self, code: Code, timeout: Timeout = None) -> Answer:
        async with self._sandbox() as sandbox:
            answer = await _python(sandbox, code, self._limit, timeout)
            if answer.error is not None and answer.error.code == ErrorCode.LIFETIME_EXPIRED:
                raise answer.error
            return answer

    async def run_command(
        self,
        command: Command,
        timeout: Timeout = None,
        env: Env = None,
        stdin: Stdin = None,
        background: Background = False,
    ) -> Answer:
        async with self._sandbox() as sandbox:
            if not background:
                return await _command(sandbox, command, self._limit, timeout, env, stdin)
            started = await sandbox.commands.run(command, timeout, env=env, stdin=stdin, background=True)
        return Answer(f"Started, with the pid {started.pid}. wait_command gives its output.")

    async def write_file(self, path: Path, content: str, encoding: Encoding = "text") -> Answer:
        """Create or replace a file in the sandbox, and the folders above it. Use base64 for binary data."""
        try:
            data = (
                content.encode()
                if encoding == "text"
                else base64.b64decode("".join(content.split()), validate=True)
            )
        except (binascii.Error, ValueError) as error:
            raise _refusal(f"The content is not valid {encoding}: {error}.") from None
        async with self._sandbox() as sandbox:
            await sandbox.files.write(path, data)
        return Answer(f"Wrote {path!r} ({format_size(len(data))}).")

    async def edit_file(
        self,
        path: Path,
        old: Annotated[
            str, Field(min_length=1, description="The exact text, with enough around it to be unique.")
        ],
        new: str,
        replace_all: bool = False,
    ) -> Answer:
        """Replace one piece of a text file in the sandbox. The rest stays byte for byte."""
        async with self._sandbox() as sandbox:
            if (await sandbox.files.stat(path)).size > _MAX_READ:
                raise _refusal(f"{path!r} is over {format_size(_MAX_READ)}. Edit it with run_python.")
            text = (await sandbox.files.read(path, "bytes")).decode(errors="surrogateescape")
            if "\r\n" in text and "\r" not in old + new and text.count("\n") == text.count("\r\n"):
                old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
            if not (count := text.count(old)):
                raise _refusal(f"Nothing was changed: {path!r} does not have that text. Read it again.")
            if count > 1 and not replace_all:
                raise _refusal(
                    f"Nothing was changed: {path!r} has that text {count} times. Give more of what is around "
                    "it, or set replace_all."
                )
            await sandbox.files.write(path, text.replace(old, new).encode(errors="surrogateescape"))
        return Answer(f"Edited {path!r} in {count} {'place' if count == 1 else 'places'}.")

    async def read_file(
        self,
        path: Path,
        offset: Annotated[int, Field(ge=0, le=_MAX_READ, description="The byte to start at.")] = 0,
        encoding: Encoding = "text",
    ) -> Answer:
        """Read a file in the sandbox. An image is shown as one. A long file comes a part at a time."""
        contents = bytearray()
        async with self._sandbox() as sandbox:
            async for piece in await sandbox.files.read(path, "stream"):
                contents += piece
                if len(contents) > offset + max(self._budget, answers.MAX_IMAGE):
                    break
        answer = Answer()
        if (encoding, offset) == ("text", 0) and answers.image_type(base64.b64encode(contents[:12]).decode()):
            answer.text = answer.add_image(base64.b64encode(contents).decode())
            return answer
        end = offset + (self._budget if encoding == "text" else self._budget // 4 * 3)
        if encoding == "text":
            decoder = codecs.getincrementaldecoder("utf-8")()
            try:
                answer.text = decoder.decode(contents[offset:end], final=end >= len(contents))
            except UnicodeDecodeError:
                raise _refusal(
                    f"{path!r} is not UTF-8 text. Open it with run_python, or ask for base64."
                ) from None
            end -= len(decoder.getstate()[0])
        else:
            answer.text = base64.b64encode(contents[offset:end]).decode()
        if end < len(contents):
            answer.remarks.append(f"[The file is cut here. Read on with offset={end}.]")
        return answer

    async def list_files(self, path: Path = ".") -> Answer:
        """List a folder in the sandbox, with each file's size."""
        async with self._sandbox() as sandbox:
            entries = await sandbox.files.list(path)
        lines = [
            f"{each.name}/"
            if each.type == "dir"
            else f"{each.name}  {format_size(max(0, min(each.size, 1 << 62)))}"
            for each in entries
        ]
        return Answer("\n".join(lines) or "(empty)")

    async def checkpoint(self, name: str | None = None) -> Answer:
        """Save the sandbox's whole state (variables, processes and files), to return to with restore.

        Use it after slow setup and before a risky step. A checkpoint of the same name is replaced.
        """
        async with self._sandbox() as sandbox:
            saved = await sandbox.checkpoint(name)
        return Answer(f"Saved checkpoint {saved.name!r}.")

    async def restore(self, name: str) -> Answer:
        """Return variables, processes and files to one of this sandbox's checkpoints.

        What was done since is undone. Restoring "before-restore" takes the restore back.
        """
        wanted = check_name(name)
        async with self._sandbox() as sandbox:
            # The SDK would also take the id of any other of the user's checkpoints.
            own = await sandbox.checkpoints()
            found = next((each for each in own if wanted in (each.name, each.id)), None)
            if found is None:
                names = ", ".join(repr(each.name) for each in own[-20:]) or "none"
                message = f"This sandbox has no checkpoint {wanted!r}. It has: {names}."
                raise SandboxError(ErrorCode.CHECKPOINT_NOT_FOUND, message)
            await sandbox.restore(found)
        return Answer(f"Restored checkpoint {found.name!r}. Variables and files are as they were then.")
