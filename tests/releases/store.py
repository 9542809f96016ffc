"""A program: a day's work with whichever release is installed, which leaves things to be opened later."""

import json
import os
from pathlib import Path

from jupyter_client.manager import start_new_kernel

from cellwall import Sandbox

STATE = """
import ipywidgets, os, queue, subprocess, threading
totals = [1, 2, 3]

questions, answers = queue.Queue(), queue.Queue()
def double():
    while True:
        answers.put(2 * questions.get())
threading.Thread(target=double, daemon=True).start()

child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True)

slider, moves = ipywidgets.IntSlider(7), []
slider.observe(lambda change: moves.append(change.new), "value")

held = open("input.csv", "rb", buffering=0)
held.read(4)
open("/tmp/scratch", "w").write("outside the workspace")
os.mkdir("models")
open("models/fit.py", "w").write("slope = 2")
open("result.csv", "w").write("version,1")
"""
NOTEBOOKS = {
    "analysis.ipynb": [STATE, "%checkpoint loaded", "open('result.csv', 'w').write('version,2')"],
    # A kernel that is shut down while asleep is kept as last-session.
    "draft.ipynb": ["draft = 'unsaved'; open('draft.txt', 'w').write(draft)", "%hibernate"],
}


def work_in(notebook, cells, kernel_name="team", then=lambda manager: None):
    environ = os.environ | {"JPY_SESSION_NAME": str(notebook)}
    manager, client = start_new_kernel(
        kernel_name=kernel_name, startup_timeout=120, cwd=str(notebook.parent), env=environ
    )
    try:
        for code in cells:
            reply = client.execute(code, reply=True, timeout=120)["content"]
            assert reply["status"] == "ok", reply
        then(manager)
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


if __name__ == "__main__":
    for name, cells in NOTEBOOKS.items():
        work_in(Path(name).absolute(), cells)
    with Sandbox.create() as sandbox:
        sandbox.run_code("agent = 'ready'").raise_for_error()
        print(json.dumps({"checkpoint": sandbox.checkpoint("prepared").id}))
