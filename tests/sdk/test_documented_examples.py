"""Runs the examples of README.md and docs/*.md, each page's in order and in one folder, and examples/*.py."""

# A comment on the line before a fenced block says how it is run:
#
#   (none)                          ```python runs on the host, in one namespace for the page.
#                                   ```json and ```jsonl must parse. Other languages are not run.
#   <!-- example: run -->           A ```sh block runs under `bash -e`.
#   <!-- example: cell -->          It runs as a cell of the page's "Sandboxed Python" kernel.
#   <!-- example: file NAME -->     It is written to NAME in the folder, which is also Jupyter's config folder.
#   <!-- example: skip, REASON -->  It is not run. Python is still checked for syntax.

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.inputtransformer2 import TransformerManager
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MARK = re.compile(r"<!-- example: (?:(run|cell)|(file) (\S+)|(skip), .+?) -->\s*", re.DOTALL)


def examples_of(page):
    """The line, language, way of running, file name and text of each block."""
    tokens = MarkdownIt().parse(page.read_text())
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type != "fence":
            continue
        line, language, way, name = token.map[0] + 1, token.info.strip(), None, None
        if before and before.type == "html_block" and "example:" in before.content:
            mark = MARK.fullmatch(before.content)
            assert mark, f"{page.name}:{line} has a mark that is not understood"
            way, name = mark[1] or mark[2] or mark[4], mark[3]
        if way or language in ("python", "json", "jsonl"):
            yield line, language, way, name, token.content


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if any(examples_of(page))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, folder, kernels, tmp_path, monkeypatch):
    # Jupyter's configuration is withheld, so it is in the folder only for a page that writes some there.
    is_configured = any(
        name.startswith(("jupyter", "cellwall")) for _, _, way, name, _ in examples_of(page) if way == "file"
    )
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(folder if is_configured else tmp_path / "config"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    shutil.copytree(ROOT / "examples", folder / "examples")
    namespace, kernel = {"__name__": "__main__"}, None
    for line, language, way, name, text in examples_of(page):
        print(f"{page.name}:{line}")
        if way == "skip":
            if language == "python":
                compile(TransformerManager().transform_cell(text), page.name, "exec")
        elif way == "file":
            (folder / name).write_text(text)
        elif way == "cell":
            kernel = kernel or kernels.start()
            kernel.ok(text)
        elif language in ("json", "jsonl"):
            for each in [text] if language == "json" else text.splitlines():
                json.loads(each)
        elif language == "python":
            exec(compile("\n" * line + text, page, "exec"), namespace)
        else:
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", text], check=True, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize(
    ("script", "prints"), [("try_in_forks.py", "Best: degree 3"), ("parallel_calls.py", "9592 primes")]
)
@pytest.mark.thorough
def test_an_example_program_runs(script, prints):
    assert prints in subprocess.check_output([sys.executable, ROOT / "examples" / script], text=True)
