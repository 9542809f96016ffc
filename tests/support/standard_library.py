"""Finds the names that Cellwall's source takes from the standard library, and asks an interpreter for them."""

import ast
import json
import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_ASK = """
import json, pkgutil, sys
absent = []
for name in json.load(sys.stdin):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        absent.append(name)
print(json.dumps(absent))
"""


def names_in(source):
    """Such as `os.pidfd_open`, however the module was imported."""
    nodes, imported = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {each.asname or each.name: each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
    found = set(imported.values())
    for node in nodes:
        if isinstance(node, ast.Attribute) and (owner := imported.get(ast.unparse(node.value))):
            found.add(f"{owner}.{node.attr}")
    return {name for name in found if name.partition(".")[0] in sys.stdlib_module_names}


def names_used():
    sources = (
        path
        for part in ("kernel_provisioner", "guest", "server_ext")
        for path in (_ROOT / part).rglob("*.py")
    )
    return {name for path in sources for name in names_in(path.read_text())}


def absent_from(python, names):
    answer = subprocess.check_output([python, "-I", "-c", _ASK], input=json.dumps(sorted(names)), text=True)
    return json.loads(answer)
