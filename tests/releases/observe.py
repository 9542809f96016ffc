"""A program: prints what the installed release shows only while it runs.

That is the objects that the SDK hands out, the magics, and the shapes of `--json`.
"""

import ast
import asyncio
import json
import re
import subprocess
from pathlib import Path

from cellwall import AsyncSandbox, CellError, Sandbox
from releases.surface import Surface

MAGICS = """{
    name: magic.__doc__
    for name, magic in get_ipython().magics_manager.magics["line"].items()
    if magic.__module__.startswith("cellwall")
}"""


def printed(*arguments):
    done = subprocess.run(["cellwall", *arguments, "--json"], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def add_sandbox(surface, sandbox):
    joined = asyncio.run(AsyncSandbox.connect(sandbox.sandbox_id))
    for name, each in (("sandbox", sandbox), ("async sandbox", joined)):
        surface.add_object(name, each)
        surface.add_object(f"{name}.files", each.files)
        surface.add_object(f"{name}.commands", each.commands)
    try:
        sandbox.run_code("1 / 0").raise_for_error()
    except CellError as error:
        surface.add_object("a cell's error", error)
        surface.add_shape("a cell's error as JSON", error.to_json())
    for key, value in sandbox.get_info().profile.items():
        surface.add(f"in the SDK, {key} defaults to {float(value) if type(value) is int else value!r}")
    for name, text in ast.literal_eval(sandbox.run_code(f"print({MAGICS})").logs.stdout[0]).items():
        surface.add(f"the magic %{name}")
        # An optional part may be added to a usage line.
        for usage in re.findall(rf"^(?:Usage:)? +(%{name}\b.*)$", text, re.M):
            surface.add(f"the usage {re.sub(r' *[[].*', '', usage)}")
    sandbox.commands.run("true")
    sandbox.restore(sandbox.checkpoint("observed"))
    surface.add_shape("ls", [each for each in printed("ls") if each["id"] == sandbox.sandbox_id])
    sandbox.pause()
    sandbox.run_code("")
    for checkpoint in sandbox.checkpoints():
        checkpoint.delete()


def add_commands(surface, sandbox_id):
    Path("script.py").write_text("open('out.csv', 'w').write('=1+1'); print('out'); 1 / 0")
    surface.add_shape("run", printed("run", "script.py"))
    for command in ("doctor", "checkpoints", "artifacts"):
        surface.add_shape(command, printed(command))
    # Which kinds were removed depends on what there was.
    surface.add_shape("gc", (cleaned := printed("gc")) | {"removed": type(cleaned["removed"])()})
    for record in printed("log", "--sandbox", sandbox_id):
        # Whether a shutdown has an error is a result, which may be corrected.
        surface.add_shape(
            f"log {record['event']}", record | {"error": None} if record["event"] == "stopped" else record
        )


if __name__ == "__main__":
    surface = Surface()
    with Sandbox.create() as sandbox:
        sandbox.run_code("open('seen.txt', 'w').write('seen')")
        add_sandbox(surface, sandbox)
    add_commands(surface, sandbox.sandbox_id)
    print(surface.to_json())
