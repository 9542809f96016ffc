"""As the interpreter exits, all that a notebook left open is written."""

import pytest

from support.kernels import STOCK

HELPER = """
class Note:
    def __init__(self, name):
        self.name, self.open = name, open
    def __del__(self):
        with self.open(self.name, 'w') as file:
            file.write('yes')
file = open('module.txt', 'w')
file.write('yes')
note = Note('finaliser.txt')
"""
LEFT_OPEN = """
import atexit, ctypes, helper, pathlib
file = open('variable.txt', 'w'); file.write('yes')
atexit.register(pathlib.Path('atexit.txt').write_text, 'yes')
libc = ctypes.CDLL(None); libc.fopen.restype = ctypes.c_void_p
libc.fputs(b'yes', ctypes.c_void_p(libc.fopen(b'stdio.txt', b'w')))
"""
NAMES = {"module.txt", "finaliser.txt", "variable.txt", "atexit.txt", "stdio.txt"}
WRITTEN = "import pathlib; {each.name for each in pathlib.Path().glob('*.txt') if each.read_text() == 'yes'}"


@pytest.mark.parametrize(
    ("more", "expected"),
    [("", NAMES), ("import json; json.kept = open('kept.txt', 'w'); json.kept.write('yes')", {*NAMES, "kept.txt"})],
    ids=["in the notebook's own modules", "in one of the template's"],
)  # fmt: skip
def test_a_restart_keeps_what_the_stock_kernels_exit_writes(kernels, folder, more, expected):
    (folder / "helper.py").write_text(HELPER)
    for kernel in (kernels.start(), kernels.start(STOCK)):
        kernel.ok(LEFT_OPEN + more)
        assert kernel.value(WRITTEN) == set()
        kernel.restart()
        assert kernel.value(WRITTEN) == expected


def test_a_compiled_librarys_exit_handler_runs(kernels):
    kernel = kernels.start()
    kernel.ok(
        "import ctypes, os; open('lock', 'w').close()\n"
        "libc = ctypes.CDLL(None); libc.strdup.restype = ctypes.c_void_p\n"
        "libc['__cxa_atexit'](libc.unlink, ctypes.c_void_p(libc.strdup(b'lock')), None)"
    )
    assert kernel.value("os.path.exists('lock')")
    kernel.restart()
    assert not kernel.value("import os; os.path.exists('lock')")
