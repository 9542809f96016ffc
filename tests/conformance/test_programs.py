"""Programs that choose a kernel by its name."""

import subprocess

import nbformat
import pexpect
import pytest
from nbclient import NotebookClient

from support.kernels import SANDBOX

WHERE = "import os; print(os.uname().nodename, open('in.txt').read(), number)"


@pytest.fixture
def notebook(folder):
    (folder / "in.txt").write_text("beside")
    cells = [
        nbformat.v4.new_code_cell("number = 1", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell(WHERE),
    ]
    spec = {"name": SANDBOX, "display_name": "Sandboxed Python", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), folder / "in.ipynb")
    return folder / "in.ipynb"


def printed(document):
    nbformat.validate(document)
    return document.cells[-1].outputs[0].text


def test_nbclient(notebook, folder):
    client = NotebookClient(
        nbformat.read(notebook, 4), kernel_name=SANDBOX, resources={"metadata": {"path": folder}}
    )
    assert printed(client.execute()) == "sandbox beside 1\n"


def test_jupyter_execute(notebook, folder):
    subprocess.run(["jupyter", "execute", f"--kernel_name={SANDBOX}", "--inplace", notebook], check=True)
    assert printed(nbformat.read(notebook, 4)) == "sandbox beside 1\n"


def test_papermill(notebook, folder):
    subprocess.run(
        ["papermill", notebook, "out.ipynb", "-k", SANDBOX, "-p", "number", "7"], cwd=folder, check=True
    )
    assert printed(nbformat.read(folder / "out.ipynb", 4)) == "sandbox beside 7\n"


def test_jupyter_console(notebook, folder):
    console = pexpect.spawn(
        f"jupyter console --simple-prompt --kernel {SANDBOX}", cwd=folder, timeout=90, encoding="utf-8"
    )
    with console:
        for line, answer in (
            (f"number = 2; {WHERE}", "sandbox beside 2"),
            ("%checkpoints", "No checkpoints"),
        ):
            console.expect(r"In \[\d\]")
            console.sendline(line)
            console.expect(answer)
        console.expect(r"In \[3\]")
        console.sendline("exit")
        console.expect(pexpect.EOF)
    assert console.exitstatus == 0


def test_the_kernelspecs_argv_is_sandboxed_without_the_provisioner(kernels):
    kernel = kernels.start(wrapper=[])
    assert type(kernel.manager.provisioner).__name__ == "LocalProvisioner"
    # A cluster's node is sent a copy of the folder.
    folder = "/workspace" if kernel.control("info")["backend"] == "ray" else str(kernel.folder)
    assert kernel.value("import os; os.getcwd(), os.uname().nodename") == (folder, "sandbox")
