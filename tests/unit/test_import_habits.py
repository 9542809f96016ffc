import json
import time

import pytest

from cellwall.session.records.import_watch import ImportWatch, imported_by
from cellwall.store.home import Home
from cellwall.store.notebooks.import_habits import ImportHabits


@pytest.fixture
def store(tmp_path):
    return Home(tmp_path)


def run(store, project, *cells):
    watch = ImportWatch(ImportHabits(store), project)
    for code in cells:
        watch.hear({"event": "cell_started", "code": code})


@pytest.mark.parametrize(
    ("code", "modules"),
    [
        ("from sklearn.tree import DecisionTreeClassifier as Tree", {"sklearn.tree"}),
        ("%matplotlib inline\r\nimport os, scipy.stats as st, scipy.io  # note\r\n", {"scipy.stats", "scipy.io"}),
        ("def f():\n\tfrom scipy import (\n  optimize as o,\n  signal,\n)", {"scipy.optimize", "scipy.signal"}),
        ("x = 1; import statsmodels.formula.api as smf", {"statsmodels.formula"}),
        ("import seaborn as sns", {"scipy.stats"}),
        ("# import scipy.stats\nprint('import scipy.io')\nfrom .scipy import stats", set()),
        ("from sklearn.experimental import enable_iterative_imputer", set()),
        ("import antigravity, scipy.conftest, sklearn.__main__", set()),
        ("import (" * 500_000, set()),
    ],
    ids=range(9),
)  # fmt: skip
def test_only_known_modules_are_read_from_a_cell(code, modules):
    assert imported_by(code) == modules


def test_spares_follow_the_project_that_last_started_a_kernel(store):
    habits = ImportHabits(store)
    run(store, "/a", "1", None)
    assert not list(store.projects.iterdir())
    run(store, "/a", "import sklearn.svm", "import scipy.stats")
    assert habits.of_the_latest() == ["scipy.stats", "sklearn.svm"]
    run(store, "/b")
    assert habits.of_the_latest() == habits.of("/b") == []
    run(store, "/a")
    assert habits.of_the_latest() == ["scipy.stats", "sklearn.svm"]


@pytest.mark.parametrize(
    "code",
    ["os.environ['SCIPY_ARRAY_API'] = '1'", "%env LOKY_PICKLER=pickle", "%pip install -U Scikit_Learn"],
)
def test_a_project_that_sets_these_packages_up_gets_none_of_them(store, code):
    run(store, "/a", "import scipy.stats", code)
    run(store, "/a", "import sklearn.svm")
    assert ImportHabits(store).of("/a") == []


def test_a_habit_expires(store, monkeypatch):
    run(store, "/a", "import scipy.stats")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 15 * 86400)
    run(store, "/a", "import scipy.io")
    assert ImportHabits(store).of("/a") == ["scipy.io"]


@pytest.mark.parametrize("text", ["", "{", '{"format": 1}', '{"format": 1, "projects": {"/a": {"x": "y"}}}'])
def test_a_damaged_record_is_begun_again(store, text):
    (store.projects / "imports.json").write_text(text)
    run(store, "/a", "import scipy.io")
    assert ImportHabits(store).of_the_latest() == ["scipy.io"]


def test_a_later_releases_record_is_left_alone(store):
    (path := store.projects / "imports.json").write_text(json.dumps({"format": 2}))
    run(store, "/a", "import scipy.io")
    assert (ImportHabits(store).of_the_latest(), json.loads(path.read_text())) == ([], {"format": 2})
