"""A rename crosses the sandbox's mounts as it would on one disk."""

from support.kernels import STOCK

# `scratch` is /tmp in the sandbox. For the stock kernel it lies on the notebook's own disk.
MOVES = """
import os, pathlib, pickle, shutil, tempfile
def made(name, text="new"):
    path = pathlib.Path(tempfile.mkdtemp(dir=scratch), name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
def failure(source, target):
    try:
        os.replace(source, target)
    except OSError as error:
        return type(error).__name__, error.filename == os.fspath(source), error.filename2, os.path.lexists(source)
seen = {}

with tempfile.NamedTemporaryFile("w", dir=scratch, delete=False) as file:
    file.write("still in the buffer")
    os.replace(file.name, "result.csv")
    file.write(", and later")
seen["source left"] = os.path.exists(file.name)
seen["mode"] = os.stat("result.csv").st_mode

os.utime(source := made("a"), (1, 1))
source.replace("old.csv")
seen["time"] = os.stat("old.csv").st_mtime
os.symlink("inner/b.csv", (tree := made("inner/b.csv").parent.parent) / "link")
tree.rename("tree")
seen["link"] = os.readlink("tree/link"), tree.exists()
folder = os.open(made("c").parent, os.O_RDONLY)
os.rename(b"c", b"bytes.csv", src_dir_fd=folder)
shutil.move(made("d"), "moved.csv")
os.rename("leaving.csv", away := made("e"))
seen["away"] = away.read_text()

seen["failures"] = [
    failure(f"{scratch}/absent", "x"), failure(made("f"), "absent/x"), failure(made("g"), "tree"),
    failure(made("h").parent, "tree"), failure(made("i").parent, "old.csv"),
]
seen["as a built-in"] = pickle.loads(pickle.dumps(os.replace)) is os.replace, os.rename in os.supports_dir_fd
seen["files"] = {str(each): each.read_text() for each in pathlib.Path().rglob("*") if each.is_file()}
seen
"""


def test_moves_from_tmp_do_what_they_do_on_one_disk(kernels, tmp_path):
    results = []
    for name in ("stock", "sandbox"):
        (folder := tmp_path / name).mkdir()
        for each in ("old.csv", "leaving.csv"):
            (folder / each).write_text("old")
        kernel = kernels.start(STOCK, folder=folder) if name == "stock" else kernels.start(folder=folder)
        results.append(kernel.ok(f"scratch = {str(tmp_path) if name == 'stock' else '/tmp'!r}\n{MOVES}"))
    stock, sandboxed = results
    assert sandboxed.value == stock.value
    assert sandboxed.value["files"]["result.csv"] == "still in the buffer, and later"
    assert set(sandboxed.artifacts) == {"result.csv", "old.csv", "tree/inner/b.csv", "bytes.csv", "moved.csv"}
    control = kernel.run("import posix; posix.replace(made('j'), 'j.csv')")
    assert "cross-device" in control.content["evalue"]


def test_a_move_that_fails_leaves_both_sides_as_they_were(kernels, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "fixed.csv").write_text("fixed")
    kernel = kernels.start(disk="8MiB", mounts={"/data": str(data)})
    kernel.ok("import os; open('out.bin', 'w').write('old'); open('/tmp/big', 'w').write('x' * (5 << 20))")
    kernel.ok("open('other.bin', 'w').write('x' * (5 << 20))")
    assert "No space" in kernel.run("os.replace('/tmp/big', 'out.bin')").content["evalue"]
    assert "Read-only" in kernel.run("os.replace('/data/fixed.csv', 'out.bin')").content["evalue"]
    state = "sorted(os.listdir()), open('out.bin').read(), os.path.getsize('/tmp/big')"
    assert kernel.value(state) == (["other.bin", "out.bin"], "old", 5 << 20)


def test_a_child_python_moves_files_too(kernel):
    code = "import os; open('/tmp/a', 'w').write('1'); os.replace('/tmp/a', 'child.csv')"
    assert kernel.ok(f'import sys\n!{{sys.executable}} -c "{code}"').artifacts == ["child.csv"]


def test_a_move_into_a_shared_project_is_applied(kernels, folder):
    for name in ("notebooks", "models"):
        (folder / name).mkdir()
    kernel = kernels.start(
        folder=folder / "notebooks", share="project", project=str(folder), writable=["models/**"]
    )
    kernel.ok("import os; open('/tmp/a', 'w').write('fit'); os.replace('/tmp/a', '../models/a.pkl')")
    assert {each.name: each.read_text() for each in (folder / "models").iterdir()} == {"a.pkl": "fit"}
    kernel.ok("os.replace('../models/a.pkl', '/workspace/b.pkl')")
    assert kernel.value("open('b.pkl').read(), os.listdir('../models')") == ("fit", [])
