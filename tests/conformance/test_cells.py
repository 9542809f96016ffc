import base64
from pathlib import Path

import pytest
from matplotlib.font_manager import findSystemFonts


@pytest.mark.microvm
def test_streams_results_and_errors_keep_their_order(kernel):
    result = kernel.run(
        "import sys\nprint('a', flush=True); print('b', file=sys.stderr, flush=True); display('c')\n"
        "print('d'); 1 / 0"
    )
    kinds = [each["msg_type"] for each in result.messages]
    assert kinds[:3] == ["status", "execute_input", "stream"]
    assert kinds[-4:] == ["display_data", "stream", "error", "status"]
    assert (result.stdout, result.stderr) == ("a\nd\n", "b\n")
    assert (result.status, result.content["ename"]) == ("error", "ZeroDivisionError")
    assert "Traceback" in result.traceback


def test_much_output_arrives_whole_and_in_order(kernel):
    result = kernel.ok("for i in range(100_000): print(i, 'é' * 20)")
    assert result.stdout == "".join(f"{i} {'é' * 20}\n" for i in range(100_000))


def test_half_a_surrogate_pair_is_replaced_and_the_rest_arrives(kernel, target):
    if target == "stock":
        pytest.skip("the stock kernel loses the whole message")
    result = kernel.ok(r"""
print('before'); print('a\ud800b'); print('after')
class Odd:
    def __repr__(self): return 'c\udfffd'
    def _repr_html_(self): return '<b>e\ud800f</b>'
display(Odd()); Odd()
""")
    assert result.stdout == "before\na\ufffdb\nafter\n"
    bundle = {"text/plain": "c\ufffdd", "text/html": "<b>e\ufffdf</b>"}
    assert [each["data"] for each in result.of("display_data", "execute_result")] == [bundle] * 2
    failed = kernel.run(r"raise ValueError('g\ud800h')")
    assert failed.content["evalue"] == "g\ufffdh" and "g\ufffdh" in failed.traceback


def test_json_that_is_not_quite_json_is_still_shown(kernel):
    result = kernel.ok("display({'application/json': {(1, 2): {3}}}, raw=True)")
    assert result.of("display_data")[0]["data"]["application/json"] == {"(1, 2)": [3]}


def test_counts_rise_only_for_cells_that_are_stored(kernel):
    first = kernel.ok("1").content["execution_count"]
    assert kernel.ok("2", silent=True).of("execute_input", "execute_result") == []
    result = kernel.ok("3", user_expressions={"double": "_ * 2"})
    counts = [
        each["execution_count"] for each in (result.content, *result.of("execute_input", "execute_result"))
    ]
    assert counts == [first + 1] * 3
    assert result.content["user_expressions"]["double"]["data"]["text/plain"] == "6"


def test_rich_displays_can_be_updated_and_cleared(kernel):
    shown = kernel.ok("from IPython.display import *\nhandle = display(HTML('<b>one</b>'), display_id=True)")
    result = kernel.ok("handle.update(Math('x^2')); clear_output(wait=True)")
    (first,), (second,) = shown.of("display_data"), result.of("update_display_data")
    assert "<b>one</b>" in first["data"]["text/html"]
    assert "x^2" in second["data"]["text/latex"]
    assert first["transient"] == second["transient"] != {}
    assert result.of("clear_output") == [{"wait": True}]


def test_a_first_plot_is_quiet_and_does_not_come_back(kernel):
    result = kernel.ok("import pandas as pd\npd.Series([1, 3, 2]).plot(title='Température');")
    (picture,) = result.of("display_data")
    assert base64.b64decode(picture["data"]["image/png"]).startswith(b"\x89PNG")
    assert result.stderr == ""
    assert kernel.ok("print('next')").of("display_data") == []


def test_an_error_aborts_the_cells_behind_it(kernel):
    requests = [kernel.submit(code) for code in ("import time; time.sleep(1); 1 / 0", "skipped = 1")]
    assert [kernel.finish(each).status for each in requests] == ["error", "aborted"]
    requests = [kernel.submit("1 / 0", stop_on_error=False), kernel.submit("'skipped' in dir()")]
    assert kernel.finish(requests[0]).status == "error"
    assert kernel.finish(requests[1]).value is False


def test_completion_inspection_and_history(kernel):
    kernel.ok("def greet(name):\n    'Say héllo.'")
    assert "greet" in kernel.ask("complete_request", {"code": "gree", "cursor_pos": 4})["matches"]
    found = kernel.ask("inspect_request", {"code": "greet", "cursor_pos": 5, "detail_level": 0})
    assert "Say héllo." in found["data"]["text/plain"]
    assert kernel.ask("is_complete_request", {"code": "if x:"})["status"] == "incomplete"
    history = kernel.ask(
        "history_request", {"hist_access_type": "tail", "n": 1, "output": False, "raw": True}
    )
    assert history["history"][0][2].startswith("def greet")
    assert "Say héllo." in kernel.ok("greet?").content["payload"][0]["data"]["text/plain"]


@pytest.mark.microvm
def test_input_asks_the_client_that_ran_the_cell(kernel):
    request = kernel.submit(
        "import getpass; input('Name? ') + getpass.getpass('Password: ')", allow_stdin=True
    )
    for prompt, is_secret, answer in (("Name? ", False, "Zoë"), ("Password: ", True, "!")):
        asked = kernel.client.get_stdin_msg(timeout=60)
        assert asked["content"] == {"prompt": prompt, "password": is_secret}
        kernel.client.input(answer)
    assert kernel.finish(request).value == "Zoë!"
    assert kernel.run("input()").content["ename"] == "StdinNotImplementedError"


@pytest.mark.microvm
def test_shell_escapes_and_bash_cells(kernel):
    assert kernel.ok("!echo one two | tr a-z A-Z | awk '{print $2}'").stdout.strip() == "TWO"
    result = kernel.ok("%%bash\nfor i in 1 2; do echo $i; done\necho oops >&2 2>/dev/null")
    assert (result.stdout, result.stderr) == ("1\n2\n", "oops\n")


def test_multiprocessing_threads_and_await(kernel):
    code = """
import asyncio, multiprocessing
from multiprocessing import shared_memory
def square(n):
    return n * n
forking = multiprocessing.get_context("fork")
with forking.Pool(2) as pool:
    squares = pool.map(square, range(4))
child = forking.Process(target=print, args=["from a child"]); child.start(); child.join()
room = shared_memory.SharedMemory(create=True, size=200 << 20); room.buf[-1] = 1; room.close(); room.unlink()
squares, await asyncio.to_thread(square, 5)
"""
    request = kernel.submit(code)
    kernel.printed(request, "from a child")
    assert kernel.finish(request).value == ([0, 1, 4, 9], 25)


@pytest.mark.microvm
def test_files_and_modules_beside_the_notebook_are_there(kernel):
    (kernel.folder / "résumé 1.csv").write_text("a,b\n1,2\n")
    (kernel.folder / "beside.py").write_text("ANSWER = 42")
    code = "import beside, pandas as pd; beside.ANSWER, int(pd.read_csv('résumé 1.csv').b[0])"
    assert kernel.value(code) == (42, 2)


def test_locale_and_time_zone_are_the_hosts(start_own):
    kernel = start_own(environ={"TZ": "Asia/Tokyo", "LANG": "C.UTF-8"})
    code = """
import datetime, locale, subprocess, time, zoneinfo
(locale.getpreferredencoding().lower(), time.strftime("%z"), subprocess.getoutput("date +%Z; printf é | wc -m"),
 datetime.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")).tzname())
"""
    assert kernel.value(code) == ("utf-8", "+0900", "JST\n1", "CEST")


def test_the_hosts_fonts_are_found(kernel):
    expected = sorted({Path(each).name for each in findSystemFonts()})
    assert expected, "the machine needs a font, such as fonts-dejavu-core"
    code = "from matplotlib.font_manager import *; print(*sorted({Path(each).name for each in findSystemFonts()}), sep='/')"
    assert kernel.ok(code).stdout.strip().split("/") == expected


@pytest.mark.thorough
def test_children_forked_while_other_threads_print_all_finish(kernel):
    kernel.ok("""
import multiprocessing.connection, threading
fork, ended = multiprocessing.get_context("fork"), []
def work(number):
    print("thread", number)
    child = fork.Process(target=print, args=[f"child{number}."])
    child.start()
    # Not `join` and `exitcode`, which race with the reaping in another thread's `start`.
    ended.append(bool(multiprocessing.connection.wait([child.sentinel], 30)) or child.kill())
for _ in range(3):
    threads = [threading.Thread(target=work, args=[number]) for number in range(12)]
    [each.start() for each in threads], [each.join() for each in threads]
""")
    assert kernel.value("ended") == [True] * 36
