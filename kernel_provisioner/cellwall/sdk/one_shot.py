"""A sandbox that serves one piece of work, and cannot outlive the process that asked for it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.files import Contents
from cellwall.sdk.launch import Plan, launch
from cellwall.sdk.sandbox import AsyncSandbox


@asynccontextmanager
async def used_once(
    plan: Plan | Mapping[str, Any], files: Mapping[str, Contents]
) -> AsyncIterator[AsyncSandbox]:
    """For one on a server, `plan` has the keywords of `create`. That one does not end with this process."""
    if not isinstance(files, Mapping):
        message = "files maps each path in the sandbox to its contents, as in {'a.csv': data}."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
    if isinstance(plan, Plan):
        sandbox = AsyncSandbox(await launch(replace(plan, ends_with_caller=True)))
    else:
        sandbox = await AsyncSandbox.create(**plan)
    async with sandbox:
        for path, contents in files.items():
            await sandbox.files.write(path, contents)
        yield sandbox
