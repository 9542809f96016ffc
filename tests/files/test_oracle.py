"""Whatever cells do to files, the values and the files are the stock kernel's."""

import errno
import os

import pytest

from support.oracle import GRANTED, MODES, PENDING, SECOND, Difference, Oracle, Raised
from support.projects import write
from support.sequences import play, sequence

# Only the folder of the kernel that is under test has this name.
HERE = "import os; here = os.path.basename(os.getcwd()) == 'project'"


@pytest.fixture
def seeds(request):
    """The first three have each of the slow steps between them."""
    first = request.config.option.seed
    return range(first, first + (request.config.option.rounds or 3))


@pytest.mark.parametrize("mode", MODES)
def test_random_sequences_give_the_stock_kernels_values_and_files(tmp_path, backend, mode, seeds):
    play(tmp_path, mode, seeds, **backend)


@pytest.mark.thorough
@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_a_hundred_sequences_with_no_grant(tmp_path, first):
    """test_oracle_granted.py has the other thousand, so that a second worker can take them."""
    play(tmp_path, PENDING, range(first, first + 100))


@pytest.mark.parametrize("mode", MODES)
def test_a_file_that_the_user_adds_to_a_remade_folder_is_seen(tmp_path, backend, mode):
    """Random sequences keep the host out of such a folder."""
    with Oracle(tmp_path, mode, **backend) as oracle:
        oracle.edit(lambda folder: write(folder, {"inbox/old.csv": "old"}))
        oracle.ok("import os, shutil; shutil.rmtree('inbox'); os.mkdir('inbox')")
        oracle.edit(lambda folder: write(folder, {"inbox/new.csv": "new"}))
        assert oracle.ok("os.listdir('inbox')") == ["new.csv"]
        oracle.apply()


@pytest.mark.parametrize("mode", MODES)
def test_a_link_that_leaves_its_folder_and_comes_back_reads_as_it_was_written(tmp_path, mode):
    with Oracle(tmp_path, mode) as oracle:
        oracle.edit(lambda folder: write(folder, {"runs/a.csv": "1"}))
        oracle.edit(lambda folder: (folder / "runs/latest.csv").symlink_to("../runs/a.csv"))
        assert oracle.ok("import os; os.readlink('runs/latest.csv')") == "../runs/a.csv"


def test_a_seed_always_gives_the_same_steps_and_the_first_three_have_every_kind():
    steps = [step for seed in (1, 2, 3) for step in sequence(seed, PENDING)]
    assert steps == [step for seed in (1, 2, 3) for step in sequence(seed, PENDING)]
    slow = {"restart", "shut_down", "hibernate", "crash", "undo", "apply"}
    for mode in MODES:
        steps = [step for seed in (1, 2, 3) for step in sequence(seed, mode)]
        assert {kind for kind, _, _ in steps} == {"cell", "edit", *slow}
        assert SECOND in {who for _, who, _ in steps}


def test_the_stock_kernel_agrees_with_itself(tmp_path, seeds):
    play(tmp_path, GRANTED, seeds, control=True)


def test_each_kind_of_difference_is_found(tmp_path):
    faults = {
        "value": "here",
        "type of error": "1 / 0 if here else [][0]",
        "number of error": "raise OSError(28 if here else 27, 'no room')",
        "name": "os.rename(path, path + 'x' * here)",
        "kind": "os.remove(path); os.mkdir(path) if here else open(path, 'w').close()",
        "bytes": "with open(path, 'w') as file: file.write('x' * 5000 + str(int(here)))",
        "target": "os.symlink(str(here), path + '.link')",
        "mode": "os.chmod(path, 0o600 if here else 0o640)",
        "time": "os.utime(path, ns=(0, int(here)))",
    }
    with Oracle(tmp_path, GRANTED, prelude=HERE, control=True) as oracle:
        assert oracle.run("open('absent.csv')") == Raised("FileNotFoundError", errno.ENOENT)
        for name, code in faults.items():
            oracle.within = name
            oracle.edit(lambda folder: write(folder / oracle.within, {"a.csv": "a"}))
            oracle.ok(f"path = '{name}/a.csv'")
            with pytest.raises(Difference):
                oracle.run(code)


def test_a_write_that_reaches_the_users_folder_with_no_grant_is_found(tmp_path):
    with Oracle(tmp_path, PENDING, control=True) as oracle:
        oracle.edit(lambda folder: write(folder, {"a.csv": "a"}))
        assert oracle.ok("open('a.csv').read()") == "a"
        with pytest.raises(Difference, match="with no grant"):
            oracle.run("import os; os.remove('a.csv')")


def test_a_cell_that_sees_other_files_than_the_user_has_is_found(tmp_path):
    with Oracle(tmp_path, GRANTED, prelude=HERE, control=True) as oracle:
        oracle.edit(lambda folder: os.mkdir(folder / "data"))
        with pytest.raises(Difference, match="what a cell of the first notebook sees"):
            oracle.run("os.chdir('data' if here else '.')")
