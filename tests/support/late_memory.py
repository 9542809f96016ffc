"""Restores a sandbox whose memory comes late, in the way that the argument names, and prints the outcome.

It is a program of its own because a process that runs a backend adopts orphans for good.
"""

import asyncio
import os
import shutil
import sys

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.sandbox.keeper import kept_run_folder
from cellwall.sandbox.starter import Arriving, Starter
from cellwall.store.home import Home
from cellwall_guest.protocol.frames import Lane
from support.traces import is_alive, sentries


def restore(home, finish):
    """`finish` is called once a sandbox has waited for a while. Gives its kernel's answer, or the error."""

    async def run(starter):
        await starter.ensure_template()
        template, inputs = starter.template, starter.new_inputs_path()
        inputs.mkdir()
        # All files at once: another test process may replace the shared template meanwhile.
        partial = shutil.copytree(template.folder, starter.run.path / "partial", copy_function=os.link)
        pages = (partial / "pages.img").rename(starter.run.path / "pages.img")
        (partial / "pages.img").touch()
        whole = asyncio.get_running_loop().create_future()
        starting = asyncio.create_task(
            starter.restored(template.origin, Arriving(partial, whole), inputs, (), None)
        )
        async with asyncio.timeout(30):
            while not sentries():
                await asyncio.sleep(0.05)
        await asyncio.sleep(1)
        waiting = sentries()
        assert waiting and not starting.done()
        finish(pages, partial, whole)
        try:
            guest = await starting
        except SandboxError as error:
            assert not any(map(is_alive, waiting))
            return error.code
        try:
            return (await guest.ask(Lane.SHELL, "kernel_info_request", {}))["status"]
        finally:
            await guest.destroy()

    with kept_run_folder(home) as folder:
        return asyncio.run(run(Starter(home, Settings.check({"preload": []}), folder)))


def complete(pages, partial, whole):
    shutil.copyfile(pages, partial / "pages.img")
    whole.set_result(partial)


def empty(pages, partial, whole):
    whole.set_result(partial)


def damaged(pages, partial, whole):
    whole.set_exception(SandboxError(ErrorCode.CHECKPOINT_CORRUPT, ""))


if __name__ == "__main__":
    print(restore(Home.current(), globals()[sys.argv[1]]))
