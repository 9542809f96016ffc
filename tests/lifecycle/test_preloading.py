"""Preloading never changes what a notebook does without saying so."""

import pytest

from support.kernels import STOCK

PLOT = """
import matplotlib.pyplot as plt
figure = plt.figure()
drawn = figure.get_facecolor(), plt.plot([1, 2])[0].get_linewidth(), plt.get_backend().lower()
plt.close()
drawn
"""
THREADS = "import pandas, threadpoolctl; [each['num_threads'] for each in threadpoolctl.threadpool_info()]"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([PLOT], ((1, 0, 0, 1), 7)),
        (["import os; os.chdir('plain')", f"os.environ.update(MATPLOTLIBRC='../other', MPLBACKEND='svg')\n{PLOT}"], ((1, 1, 1, 1), 3)),
        (["import os; os.chdir('plain'); from matplotlib.colors import to_hex", f"os.chdir('..'); os.environ['MPLBACKEND'] = 'svg'\n{PLOT}"], ((1, 1, 1, 1), 1.5)),
    ],
    ids=["beside the notebook", "named by variables", "too late"],
)  # fmt: skip
def test_matplotlib_reads_its_settings_as_on_the_stock_kernel(kernels, folder, cells, expected):
    (folder / "matplotlibrc").write_text("figure.facecolor: red\nlines.linewidth: 7\nbackend: pdf\n")
    (folder / "other").write_text("lines.linewidth: 3\n")
    (folder / "plain").mkdir()
    (folder / "plain" / "data.csv").touch()
    sandboxed, stock = (
        [kernel.ok(each) for each in cells][-1]
        for kernel in (kernels.start(preload=None), kernels.start(STOCK))
    )
    assert sandboxed.value == stock.value
    assert (sandboxed.value[:2], sandboxed.stderr) == (expected, "")


def test_preloaded_packages_know_that_they_are_in_a_notebook(kernels):
    cell = (
        "import pandas; pandas.get_option('display.max_columns'), repr(pandas.DataFrame([['word' * 5] * 9]))"
    )
    assert kernels.start(preload=None).value(cell) == kernels.start(STOCK).value(cell)


@pytest.mark.gvisor_only
def test_a_thread_count_that_is_set_before_the_first_import_holds(kernels):
    if (usual := kernels.start(preload=None).value(THREADS)) == [1]:
        pytest.skip("This machine has one CPU.")
    kernel = kernels.start(preload=None)
    # Looking for an attribute in every module, as several tools do, is no import. Nor is showing a value.
    kernel.ok("import os, sys; [hasattr(sys.modules[each], 'absent') for each in ('numpy', 'pandas')]")
    result = kernel.ok(f"os.environ['OMP_NUM_THREADS'] = '1'\n{THREADS}")
    assert (result.value, result.stderr) == ([1] * len(usual), "")


def failure(result):
    assert result.content["ename"] == "PreloadError" and "`preload`" in result.content["evalue"]
    return result.content["evalue"]


def test_what_cannot_take_effect_fails_its_cell_once_or_is_noted_if_it_is_for_speed(kernels, folder):
    (folder / "cycler.py").write_text("mine = True")
    kernel = kernels.start(preload=None)
    quiet = "import os; os.environ.update(PATH=os.environ['PATH'] + ':/opt', NUMPY_MADVISE_HUGEPAGE='0', KMP_X='1')"
    assert kernel.ok(quiet).stderr == ""
    said = kernel.ok("import importlib; importlib.import_module('numpy');").stderr
    assert "numpy was preloaded, so it has not read KMP_X, NUMPY_MADVISE_HUGEPAGE." in said
    caught = "os.environ['PANDAS_COPY_ON_WRITE'] = '1'\ntry: import pandas\nexcept BaseException: pass"
    assert "pandas was preloaded, so it has not read PANDAS_COPY_ON_WRITE." in failure(kernel.run(caught))
    assert "cycler.py is not used" in failure(kernel.run("import cycler"))
    assert kernel.ok("import cycler, numpy, pandas, matplotlib.pyplot").stderr == ""


def test_a_librarys_switch_holds_as_on_the_stock_kernel(kernels, monkeypatch):
    cell = "import pandas; str(pandas.Series(['a']).dtype)"
    given = kernels.start(preload=None, env={"PANDAS_FUTURE_INFER_STRING": "0"}).value(cell)
    assert given != kernels.start(preload=None).value(cell)
    monkeypatch.setenv("PANDAS_FUTURE_INFER_STRING", "0")
    assert kernels.start(preload=None).value(cell) == kernels.start(STOCK).value(cell) == given


@pytest.mark.parametrize("place", ["lib", "lib.zip"])
def test_a_namesake_in_a_place_that_a_cell_puts_on_the_path_fails_the_cell(kernels, place):
    kernel = kernels.start(preload=None)
    kernel.ok("import os, shutil; os.makedirs('lib/cycler'); open('lib/cycler/__init__.py', 'w').close()")
    kernel.ok(f"import sys; shutil.make_archive('lib', 'zip', 'lib'); sys.path.insert(0, {place!r})")
    assert f"{place}/cycler/__init__.py is not used" in failure(kernel.run("import cycler"))


def test_variables_that_a_library_sets_for_itself_are_not_reported(kernels):
    result = kernels.start(preload=None).ok("import os, sklearn; 'KMP_INIT_AT_FORK' in os.environ")
    assert (result.value, result.stderr) == (True, "")


@pytest.mark.thorough
def test_any_preloaded_module_is_watched(kernels, environment, folder):
    (environment.packages / "tool.py").write_text(
        "import os\nfrom os import stat\nmode = os.getenv('TOOL_MODE')\nset_up = os.path.exists('tool.ini')\nseen = dict(os.environ)\n"
    )
    (folder / "tool.ini").touch()
    kernel = kernels.start(python=environment.python, preload=["tool"])
    result = kernel.run("import os; os.environ.update(TOOL_MODE='x', SHELL='sh'); import tool")
    assert "tool was preloaded, so it has not read TOOL_MODE, tool.ini." in failure(result)
    assert "overheard" not in kernel.value("repr(tool.stat)")


WARMED = """
import gc, hashlib, io, os, weakref, matplotlib.pyplot as plt, matplotlib.font_manager as fonts
class Ring: pass
ring = Ring(); ring.own = ring; watched = weakref.ref(ring)
is_found = any(each is globals() for each in gc.get_referrers(ring))
del ring; gc.collect()
figures = plt.get_fignums()
plt.plot([1, 3, 2]); plt.title("Rain"); plt.savefig(picture := io.BytesIO(), format="raw")
plt.savefig(document := io.BytesIO(), format="pdf"); number = plt.gcf().number; plt.close()
font = os.path.basename(fonts.get_font(fonts.findfont("DejaVu Sans")).fname)
is_found, watched(), figures, number, font, b"DejaVuSans" in document.getvalue(), hashlib.sha1(picture.getvalue()).hexdigest()
"""


def test_the_templates_own_plot_and_collections_leave_no_trace(kernels):
    stock = kernels.start(STOCK).value(WARMED)
    assert stock[:-1] == (True, None, [], 1, "DejaVuSans.ttf", True)
    assert kernels.start(preload=None).value(WARMED) == stock
