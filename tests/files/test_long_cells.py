"""Files are safe while a cell runs, whatever their size, and however the interpreter ends."""

import zipfile

import pytest

from support.kernels import cellwall, cellwall_json, wait_until
from support.projects import files_in, pending, write

EPOCHS = """
import os
os.makedirs("out", exist_ok=True)
half = open("out/half.bin", "w"); half.write("half"); half.flush()
for epoch in range(3):
    with open(f"out/epoch{epoch}.npy", "w") as file: file.write(str(epoch))
"""
SAVED = {f"out/epoch{epoch}.npy": str(epoch) for epoch in range(3)}


@pytest.mark.microvm
@pytest.mark.parametrize("end", ["os._exit(1)", "b'x' * (1 << 30); 0"], ids=["crash", "memory"])
def test_closed_files_survive_the_end_of_their_cell_and_an_open_one_is_not_applied(kernels, folder, end):
    kernel = kernels.start(writable=["out/**"], memory="400MiB")
    lost = kernel.run(EPOCHS + end)
    assert lost.error["state_lost"] and lost.artifacts == list(SAVED)
    assert files_in(folder) == SAVED
    assert kernel.value("open('out/half.bin').read()") == "half"
    assert "still being written" in cellwall("changes", "apply", cwd=folder, check=False).stderr
    cellwall("changes", "apply", "out/half.bin", cwd=folder)
    assert files_in(folder) == SAVED | {"out/half.bin": "half"}


@pytest.mark.microvm
def test_while_a_cell_runs_its_closed_files_arrive_and_its_log_can_be_followed(kernels, folder):
    kernel = kernels.start(writable=["out/**"])
    code = (
        f"{EPOCHS}log = open('out/train.log', 'w')\nwhile line := input(): print(line, file=log, flush=True)"
    )
    running = kernel.submit(code, allow_stdin=True)

    def say(line):
        kernel.client.get_stdin_msg(timeout=90)
        kernel.client.input(line)

    say("one")
    wait_until(lambda: files_in(folder) == SAVED | {"out/train.log": "one\n"})
    with open(folder / "out/train.log") as follower:
        assert follower.read() == "one\n"
        say("two")
        assert wait_until(follower.read) == "two\n"
    say("")
    assert sorted(kernel.finish(running).artifacts) == sorted([*SAVED, "out/half.bin", "out/train.log"])
    assert not any(
        each["marks"] for each in cellwall_json("artifacts", "--notebook", folder / "analysis.ipynb")
    )


def test_a_file_that_was_cut_for_lack_of_room_is_not_applied_and_nor_is_its_folder(serving, kernels, folder):
    write(folder, before := {"out/a.bin": "old", "out/b.bin": "old"})
    kernel = kernels.start(writable=["out/**"], disk="8MiB")
    refused = kernel.run(
        "open('out/a.bin', 'w').write('new')\nwith open('out/b.bin', 'w') as b: b.write('x' * (9 << 20))"
    )
    assert "No space left" in refused.content["evalue"] and "cut short" in refused.shown
    assert files_in(folder) == before
    kernel.ok("open('out/b.bin', 'w').write('new')")
    if serving == "linked":  # There, the host cannot tell which of the last files met the full disk.
        assert files_in(folder) == before
        kernel.ok("open('out/a.bin', 'w').write('new')")
    assert files_in(folder) == dict.fromkeys(before, "new")


@pytest.mark.microvm
def test_a_file_may_be_larger_than_memory_and_is_in_no_step(kernels, folder, thorough, backend):
    memory, megabytes = ("2GiB", 6000) if thorough and not backend else ("400MiB", 450 if backend else 1100)
    kernel = kernels.start(memory=memory, steps=3, writable=["*.bin"])
    kernel.ok(
        f"with open('big.tmp', 'wb') as file:\n    for _ in range({megabytes}): file.write(b'x' * 10**6)"
    )
    assert kernel.control("steps", settled=True)[-1]["size"] < 200 << 20
    kernel.ok("import os; os.rename('big.tmp', 'big.bin')")
    assert (folder / "big.bin").stat().st_size == megabytes * 10**6 and pending(folder) == {}
    (folder / "big.bin").unlink()


@pytest.mark.microvm
@pytest.mark.parametrize("ending", ["shut_down", "restart"])
def test_a_sleeping_kernel_ends_as_an_awake_one_does(kernels, folder, ending):
    kernel = kernels.start(writable=["**"])
    kernel.ok("""
import atexit, zipfile
rows = open("rows.csv", "w"); rows.writelines(f"{n}\\n" for n in range(2000))
archive = zipfile.ZipFile("a.zip", "w"); archive.writestr("a", "1")
atexit.register(lambda: open("exit.txt", "w").write("ran"))
%hibernate
""")
    getattr(kernel, ending)()
    assert (
        len((folder / "rows.csv").read_text().split()) == 2000 and (folder / "exit.txt").read_text() == "ran"
    )
    assert zipfile.ZipFile(folder / "a.zip").read("a") == b"1"
    if ending == "shut_down":
        kernels.start(writable=["**"]).ok(
            "%restore last-session\nrows.write('2000'); rows.close(); archive.close()"
        )
        assert (folder / "rows.csv").read_text().split() == list(map(str, range(2001)))
