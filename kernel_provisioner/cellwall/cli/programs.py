"""Reads the script or the notebook that `cellwall run` is given."""

import codecs
import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.policy import read_json

_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _refusal(path: Path, problem: str) -> SandboxError:
    return SandboxError(ErrorCode.INVALID_ARGUMENT, f"{path} {problem}.")


def read_script(path: Path) -> str:
    """As Python reads it, and UTF-16 too, which Windows PowerShell writes."""
    data = path.read_bytes()
    try:
        source = importlib.util.decode_source(data) if not data.startswith(_WIDE) else data.decode("utf-16")
    except (SyntaxError, UnicodeError, LookupError) as error:
        advice = "Save it as UTF-8, or name its encoding in a first line such as `# coding: cp1252`"
        raise _refusal(path, f"cannot be decoded ({error}). {advice}") from None
    if "\0" in source:
        raise _refusal(path, "is not Python source: it holds NUL bytes. Save it as UTF-8")
    return source.replace("\r\n", "\n").replace("\r", "\n")


def script_cell(argv: list[str], source: str) -> str:
    """IPython would rewrite a script that was sent as a cell, and would not give it its name."""
    lines = "".join(f"    {line!r}\n" for line in source.splitlines(keepends=True) or [""])
    return f"__import__('cellwall_guest.calls').calls.run_script({argv!r},\n{lines})"


def is_notebook(path: Path) -> bool:
    """By its name, or by its contents: run as a script, a notebook's JSON would succeed and do nothing."""
    if path.suffix.lower() == ".ipynb":
        return True
    try:
        return "nbformat" in read_json(path)
    except SandboxError:
        return False


@dataclass(frozen=True)
class CodeCell:
    code: str
    tags: list[str]
    fields: dict[str, Any]  # The cell itself, in its notebook.


def _code_cell(cell: dict[str, Any]) -> CodeCell:
    source, tags = cell["source"], cell.setdefault("metadata", {}).get("tags") or []
    code = source if isinstance(source, str) else "".join(source)
    cell.update(outputs=[], execution_count=None)
    return CodeCell(code, list(tags), cell)


def read_notebook(path: Path) -> tuple[dict[str, Any], list[CodeCell]]:
    """The notebook, with its old outputs cleared, and the cells to run."""
    notebook = read_json(path)
    if "nbformat" not in notebook:
        raise _refusal(path, 'is not a notebook: it has no "nbformat"')
    if (version := notebook["nbformat"]) != 4:
        raise _refusal(path, f"has the notebook format {version!r}, not 4. Open and save it in Jupyter first")
    try:
        metadata = notebook.setdefault("metadata", {})
        language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get(
            "name"
        )
        if language and not language.lower().startswith(("python", "ipython")):
            raise _refusal(path, f"is a notebook in {language}, and Cellwall runs Python")
        if unknown := {cell["cell_type"] for cell in notebook["cells"]} - {"code", "markdown", "raw"}:
            raise _refusal(path, f"has a cell of the unknown type {unknown.pop()!r}")
        cells = [_code_cell(cell) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    except KeyError as error:
        raise _refusal(path, f"is not a valid notebook: the field {error} is missing") from None
    except (TypeError, AttributeError) as error:
        raise _refusal(path, f"is not a valid notebook: a field has the wrong type ({error})") from None
    metadata.pop("widgets", None)
    return notebook, [cell for cell in cells if cell.code.strip() and "skip-execution" not in cell.tags]
