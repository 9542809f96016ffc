"""`cellwall mcp`, through the official client over stdio."""

import asyncio
import base64
import os
import re
from importlib.metadata import version

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from cellwall import Sandbox
from cellwall.store.checkpoints.checkpoints import Checkpoints
from support.kernels import cellwall, wait_until
from support.traces import children_running


def converse(conversation, *flags, **options):
    async def main():
        server = StdioServerParameters(command="cellwall", args=["mcp", *flags], env=dict(os.environ))
        async with Client(server, **options) as client:

            async def call(tool, /, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text, result

            await conversation(client, call)

    asyncio.run(main())


async def descriptions(client):
    return {each.name: each.description for each in (await client.list_tools()).tools}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_plots_are_images_and_files_are_resources(mode):
    async def conversation(client, call):
        told = await descriptions(client)
        assert set(told) == {
            "run_python",
            "run_command",
            *("list_commands", "wait_command", "send_stdin", "kill_command"),
            "write_file",
            "edit_file",
            "read_file",
            "list_files",
            "checkpoint",
            "restore",
            "reset",
        }
        for fact in (
            "stateful",
            "no network",
            f"pandas {version('pandas')}",
            "60 s|1 min",
            "1 GiB of memory",
            "8 h",
        ):
            assert any(each in told["run_python"] for each in fact.split("|")), fact
        await call("write_file", path="in.csv", content="n\n1\n2\n")
        code = "import pandas as pd; df = pd.read_csv('in.csv'); df.to_csv('out.csv'); df.plot().figure.savefig('p.png')"
        text, result = await call("run_python", code=code)
        image, *links = result.content[1:]
        assert "[Image 1]" in text and base64.b64decode(image.data).startswith(b"\x89PNG")
        uris = {each.name: each.uri for each in links}
        assert {each.uri for each in (await client.list_resources()).resources} == set(uris.values())
        assert (await client.read_resource(uris["out.csv"])).contents[0].text == ",n\n0,1\n1,2\n"
        assert base64.b64decode((await client.read_resource(uris["p.png"])).contents[0].blob).startswith(
            b"\x89PNG"
        )
        assert (await call("read_file", path="p.png"))[1].content[1].mime_type == "image/png"
        assert (await call("run_python", code="len(df)"))[0] == "2"
        text, result = await call("run_command", command="cat in.csv; exit 4")
        assert result.is_error and text == "n\n1\n2\nExit code: 4"
        assert "out.csv" in (await call("list_files"))[0]
        assert "needs a browser" in (await call("run_python", code="%%javascript\n1"))[0]

    converse(conversation, "--memory", "1g", mode=mode)
    wait_until(lambda: Sandbox.list() == [])


@pytest.mark.thorough
def test_long_output_is_cut_and_lost_state_is_said(own_home):
    async def conversation(client, call):
        text, result = await call("run_python", code="x = 1; print('a' * 50_000); 1 / 0")
        assert len(text) < 1200 and "characters cut here" in text and text.endswith("division by zero")
        assert result.is_error and result.meta["cellwall"] == {"error": None, "truncated": True}
        await call("write_file", path="long", content="a" + "é" * 600)
        assert "offset=999" in (await call("read_file", path="long"))[0]
        assert (await call("read_file", path="long", offset=999))[0] == "é" * 101
        await call("checkpoint", name="good")
        text, result = await call("run_python", code="import os; os._exit(1)")
        assert "code: sandbox_died, state_lost: true" in text and "State was lost" in text
        assert result.is_error and result.meta["cellwall"]["error"]["state_lost"]
        await call("reset")
        assert "NameError" in (await call("run_python", code="x"))[0]
        await call("restore", name="good")
        assert (await call("run_python", code="x"))[0] == "1"
        Sandbox.connect(Sandbox.list()[0].sandbox_id).kill()
        assert "code: sandbox_not_found, state_lost: true" in (await call("run_python", code="x"))[0]
        assert (await call("run_python", code="2"))[0] == "2"

    converse(conversation, "--preload", "none", "--budget", "1000")
    assert Checkpoints(own_home).visible() == []


def test_no_tool_widens_access(sandbox, folder):
    (folder / "host.txt").write_text("private")
    foreign = sandbox.run_code("secret = 1; open('theirs.txt', 'w').write('x')").artifacts[0]
    checkpoint = sandbox.checkpoint("theirs")

    async def conversation(client, call):
        for name in (checkpoint.id, checkpoint.name):
            assert "checkpoint_not_found" in (await call("restore", name=name))[0]
            assert "checkpoint_not_found" in (await call("run_python", code=f"%restore {name}"))[0]
        for path in ("host.txt", str(folder / "host.txt")):
            assert "file_not_found" in (await call("read_file", path=path))[0]
        await call("write_file", path=str(folder / "planted.txt"), content="x")
        with pytest.raises(MCPError):
            await client.read_resource(f"cellwall://artifacts/{foreign.sha256}")
        text, _ = await call("run_python", code="while True: pass", timeout=3600)
        assert "code: cell_timeout, state_lost: false" in text and "lowered to the limit of 2 s" in text
        assert "not valid base64" in (await call("write_file", path="f", content="?", encoding="base64"))[0]

    converse(conversation, "--preload", "none", "--cell-timeout", "2s")
    assert [path.name for path in folder.iterdir()] == ["host.txt"]


def test_a_models_changes_stay_pending_and_it_is_told_so(folder):
    (folder / "rows.csv").write_text("mine")

    async def conversation(client, call):
        told = await descriptions(client)
        assert "stay pending" in told["run_python"] and not any("appl" in name for name in told)
        await call("write_file", path="rows.csv", content="the model's")
        await call("run_python", code="%changes apply --all")
        assert "rows.csv" in (await call("run_python", code="%changes"))[0]
        assert (await call("run_command", command="cat rows.csv"))[0].startswith("the model's")

    converse(conversation, "--share", "folder", "--preload", "none")
    assert (folder / "rows.csv").read_text() == "mine"


@pytest.mark.thorough
def test_one_shot_keeps_nothing_and_says_so():
    async def conversation(client, call):
        told = await descriptions(client)
        assert set(told) == {"run_python", "run_command"} and "one-shot" in told["run_python"]
        assert (await call("run_python", code="x = open('a').read(); x", files={"a": "b"}))[0] == "'b'"
        assert "NameError" in (await call("run_python", code="x"))[0] and Sandbox.list() == []
        task = asyncio.create_task(call("run_python", code="while True: pass"))
        await asyncio.to_thread(wait_until, lambda: [each.state for each in Sandbox.list()] == ["busy"])
        task.cancel()
        await asyncio.to_thread(wait_until, lambda: Sandbox.list() == [])

    converse(conversation, "--one-shot", "--preload", "none")


def test_a_joined_kernel_is_shared_and_its_restart_is_said(kernels):
    kernel = kernels.start(preload=[])
    kernel.ok("x = 1")

    async def conversation(client, call):
        assert "reset" not in (told := await descriptions(client)) and "shared live" in told["run_python"]
        task = asyncio.create_task(call("run_python", code="while True: pass"))
        await asyncio.to_thread(wait_until, lambda: kernel.state == "busy")
        task.cancel()
        assert (await call("run_python", code="[x]"))[0] == "[1]"
        text, _ = await call("run_python", code="%pip install tabulate")
        assert "Request r1 (package): tabulate" in text and f"cellwall allow r1 --sandbox {kernel.id}" in text
        assert (await call("run_python", code="%allow r1"))[1].is_error and Sandbox.connect(
            kernel.id
        ).grants() == []
        await asyncio.to_thread(kernel.restart)
        assert "state_lost: true" in (await call("run_python", code="x"))[0]
        await call("write_file", path="a.json", content='{"a":  1}')

    converse(conversation, "--connect", "analysis.ipynb")
    assert kernel.value("open('a.json').read()") == '{"a":  1}'
    assert "No running sandbox" in cellwall("mcp", "--connect", "nobody", check=False).stderr
    assert "Open it in JupyterLab" in cellwall("mcp", "--connect", "other.ipynb", check=False).stderr


def test_a_model_starts_feeds_and_kills_a_command():
    async def conversation(client, call):
        pid = int(
            re.search(
                r"\d+",
                (await call("run_command", command="echo $A; cat", env={"A": "a"}, background=True))[0],
            )[0]
        )
        await call("send_stdin", pid=pid, text="b")
        text, result = await call("wait_command", pid=pid)
        assert (text, result.is_error) == ("a\nb\nIt is still running.", False)
        assert (
            str(pid) in (await call("list_commands"))[0]
            and (await call("kill_command", pid=pid))[0] == "Killed."
        )
        assert "Exit code: -9" in (await call("wait_command", pid=pid))[0]
        assert "process_not_found" in (await call("kill_command", pid=99999))[0]
        text, result = await call("run_command", command="cat; sleep 900", stdin="so far", timeout=1)
        assert text.startswith("so far") and "cell_timeout" in text and result.is_error

    converse(conversation, "--preload", "none")


def test_a_terminated_server_leaves_neither_sandbox_nor_checkpoint(own_home):
    async def conversation(client, call):
        await call("checkpoint", name="kept")
        assert len(Checkpoints(own_home).visible()) == 1
        (server,) = children_running(None, "mcp")
        server.terminate()
        await asyncio.to_thread(wait_until, lambda: Sandbox.list() == [])

    converse(conversation, "--preload", "none")
    assert Checkpoints(own_home).visible() == []


def test_with_steps_a_model_can_try_look_and_take_back():
    async def conversation(client, call):
        await call("run_python", code="x = 1")
        await call("run_python", code="x = 2")
        assert "just before cell [2]" in (await call("undo"))[0]
        text, result = await call("undo", n=5)
        assert result.is_error and "n=1" in text
        assert "1" in (await call("run_python", code="x"))[0]
        await call("redo")
        assert "2" in (await call("run_python", code="x"))[0]

    converse(conversation, "--steps", "5", "--preload", "none")


@pytest.mark.parametrize("flags", [[], ["--network=api.example.com"]])
def test_tools_say_whether_they_reach_outside(flags):
    async def conversation(client, call):
        tools = (await client.list_tools()).tools
        open_world = {each.name for each in tools if each.annotations.open_world_hint}
        assert open_world == ({"run_python", "run_command", "send_stdin"} if flags else set())

    converse(conversation, "--pool=0", *flags)


def test_answers_are_short_a_long_call_reports_progress_and_a_file_can_be_edited():
    async def conversation(client, call):
        bar = "for n in range(2001): print(f'\\r{n}/2000', end='', flush=True)"
        assert (await call("run_python", code=bar))[0] == "2000/2000"
        assert (await call("run_command", command=r"printf 'abc\rX\r\nend'"))[0] == "Xbc\nend\nExit code: 0"
        code = "import requests\ndef mine(): requests.get('https://api.example.com')\nmine()"
        text, _ = await call("run_python", code=code)
        assert len(text) < 3500 and "in mine()" in text and "ConnectionError: HTTPSConnectionPool" in text

        heard = []

        async def hear(progress, total, message):
            heard.append(progress)

        await client.call_tool("run_command", {"command": "sleep 5"}, progress_callback=hear)
        assert heard[:2] == [2, 4]

        await call("run_command", command=r"printf '\xef\xbb\xbfa = 1\r\nb = 1\r\n\xe9' > s.py")
        for old, why in (("= 1", "2 times"), ("c = 1", "does not have")):
            text, result = await call("edit_file", path="s.py", old=old, new="")
            assert result.is_error and why in text
        await call("edit_file", path="s.py", old="a = 1\nb", new="a = 2\nc")
        edited = await call("run_python", code="open('s.py', 'rb').read()")
        assert edited[0] == repr(b"\xef\xbb\xbfa = 2\r\nc = 1\r\n\xe9")

    converse(conversation, "--pool=0", "--preload=none")
