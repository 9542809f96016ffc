"""Libraries that keep a store in files give the stock kernel's results, with their work spread over cells.

One notebook begins each store in `out/`, and another goes on with it. A grant of that folder must be enough, and
what reaches the user's folder must open there.
"""

from dataclasses import dataclass

import pytest

from support.environments import dependency_group, make_pip_environment, make_uv_environment
from support.oracle import FIRST, GRANTED, MODES, SECOND, Oracle, assert_same
from support.trees import tree

RANDOM_NAMES = r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|(?<=/)[1-9]\d{12,17}(?=/|$)"

pytestmark = pytest.mark.timeout(900)


@dataclass
class Work:
    imports: str
    first: list[str]
    second: list[str]
    read: str
    expected: object


def sqlite(journal):
    connect = (
        f"db = sqlite3.connect('out/{journal}.db'); db.execute('pragma journal_mode={journal}').fetchone()"
    )
    name = "n * 7919 % 50021" if journal == "delete" else "n"  # A scattered index is slow, so once will do.
    insert = (
        f"db.executemany('insert into t values (?, ?)', ((n, str({name}).zfill(60)) for n in ROWS)).rowcount"
    )
    return Work(
        "import sqlite3",
        [
            connect,
            "_ = db.executescript('create table t (n, name); create index by_name on t (name)')",
            # More than SQLite's cache holds, so the cell ends with part of the transaction in the file.
            insert.replace("ROWS", "range(50_000)"),
            "db.commit(); db.close()",
        ],
        [
            connect,
            "db.execute('select count(*) from t').fetchone()",
            "db.execute('delete from t where n >= 40000').rowcount",
            "db.commit()",
            insert.replace("ROWS", "range(5)"),
            "db.commit(); db.close()",
        ],
        f"""
db = sqlite3.connect('out/{journal}.db')
found = [db.execute(each).fetchall() for each in ('select count(*) from t', 'pragma integrity_check')]
db.close()
found""",
        [[(40_005,)], [("ok",)]],
    )


def zarr(version):
    path = f"'out/grid{version}.zarr'"
    return Work(
        "import zarr",
        [
            f"group = zarr.open_group({path}, mode='w', zarr_format={version})",
            "array = group.create_array('heat', shape=(4, 4), chunks=(2, 2), dtype='i4', fill_value=0)",
            "array[:] = 1; group.attrs['unit'] = 'K'",
            # A chunk that holds only the fill value is deleted.
            "array[:2, :2] = 0",
        ],
        [
            f"array = zarr.open_group({path}, mode='r+')['heat']; int(array[:].sum())",
            "_ = array.resize((2, 4))",
            "_ = array.resize((4, 4)); array[3, 0] = 5",
        ],
        f"group = zarr.open_group({path}, mode='r'); int(group['heat'][:].sum()), dict(group.attrs), group.metadata.zarr_format",
        (9, {"unit": "K"}, version),
    )


DUCKDB = Work(
    "import duckdb",
    [
        "db = duckdb.connect('out/rows.duckdb'); _ = db.execute('create table t as select range n from range(1000)')",
        "_ = db.execute('insert into t values (1000)')",
        "db.close()",
    ],
    [
        "db = duckdb.connect('out/rows.duckdb'); db.execute('select count(*) from t').fetchone()",
        "_ = db.execute('delete from t where n >= 10')",
        "db.close()",
    ],
    "with duckdb.connect('out/rows.duckdb', read_only=True) as db:\n    found = db.execute('select sum(n) from t').fetchone()\nfound",
    (45,),
)
PARQUET = Work(
    "import shutil, pandas as pd",
    [
        "pd.DataFrame({'x': [10, 20, 30], 'y': [1, 2, 3]}).to_parquet('out/ds', partition_cols=['y'])",
        "int(pd.read_parquet('out/ds').x.sum())",
    ],
    [
        "shutil.rmtree('out/ds')",
        "pd.DataFrame({'x': [7], 'y': [4]}).to_parquet('out/ds', partition_cols=['y'])",
        "shutil.rmtree('out/ds'); pd.DataFrame({'x': [2, 3], 'y': [1, 2]}).to_parquet('out/ds', partition_cols=['y'])",
    ],
    "int(pd.read_parquet('out/ds').x.sum())",
    5,
)
DELTA = Work(
    "import pyarrow as pa; from deltalake import DeltaTable, write_deltalake",
    [
        "write_deltalake('out/table', pa.table({'x': [10, 20], 'y': [1, 2]}), partition_by=['y'])",
        "write_deltalake('out/table', pa.table({'x': [30], 'y': [1]}), mode='append')",
    ],
    [
        "DeltaTable('out/table').version()",
        "write_deltalake('out/table', pa.table({'x': [2, 3], 'y': [1, 3]}), mode='overwrite')",
        "len(DeltaTable('out/table').vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False))",
        "DeltaTable('out/table').create_checkpoint()",
    ],
    "sorted(DeltaTable('out/table').to_pyarrow_table()['x'].to_pylist())",
    [2, 3],
)
HDF5 = Work(
    "import h5py",
    [
        "file = h5py.File('out/runs.h5', 'w'); loss = file.create_dataset('loss', data=range(1000), maxshape=(None,))",
        "file['scratch'] = [1, 2]; file.attrs['unit'] = 'K'; file.flush()",
        "loss[:10] = 0",
        "file.close()",
    ],
    [
        "file = h5py.File('out/runs.h5', 'a'); sorted(file)",
        "del file['scratch']; file['loss'].resize((12,))",
        "file.close()",
    ],
    "with h5py.File('out/runs.h5') as file:\n    found = list(file), int(file['loss'][:].sum()), file.attrs['unit']\nfound",
    (["loss"], 21, "K"),
)
MLFLOW = Work(
    """
import os
os.environ.update(MLFLOW_ALLOW_FILE_STORE='true', MLFLOW_DISABLE_TELEMETRY='true')
from mlflow import MlflowClient
def tracker():
    return MlflowClient('file://' + os.path.abspath('out/mlruns'))
def runs(client):
    return client.search_runs([client.get_experiment_by_name('churn').experiment_id])
""",
    [
        "client = tracker(); experiment = client.create_experiment('churn')",
        "run = client.create_run(experiment, run_name='first').info.run_id; _ = client.log_param(run, 'depth', 3)",
        "_ = client.log_metric(run, 'loss', 0.5, step=0); client.log_text(run, 'fine', 'notes.txt')",
        "_ = client.log_metric(run, 'loss', 0.25, step=1); client.set_terminated(run)",
    ],
    [
        "client = tracker(); run = runs(client)[0].info.run_id",
        "_ = client.log_metric(run, 'loss', 0.125, step=2)",
        # This moves the experiment's folder into `.trash`.
        "other = client.create_experiment('dropped')",
        "client.delete_experiment(other)",
    ],
    """
(run,) = runs(client := tracker())
losses = [each.value for each in client.get_metric_history(run.info.run_id, 'loss')]
run.info.status, run.data.params, losses, [each.path for each in client.list_artifacts(run.info.run_id)]""",
    ("FINISHED", {"depth": "3"}, [0.5, 0.25, 0.125], ["notes.txt"]),
)
PRETRAINED = Work(
    "import os; os.environ['HF_HUB_OFFLINE'] = '1'\nimport torch; from transformers import AutoModelForCausalLM, GPT2Config",
    [
        "config = GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)",
        "model = AutoModelForCausalLM.from_config(config); _ = model.transformer.wte.weight.data.fill_(1)",
        "model.save_pretrained('out/model', max_shard_size='2KB')",
    ],
    [
        "model = AutoModelForCausalLM.from_pretrained('out/model'); model.transformer.wte.weight.sum().item()",
        "_ = model.transformer.wte.weight.data.fill_(2)",
        # Shards of another size have other names, and the old ones are deleted.
        "model.save_pretrained('out/model', max_shard_size='3KB')",
    ],
    "model = AutoModelForCausalLM.from_pretrained('out/model'); model.config.n_embd, model.transformer.wte.weight.sum().item()",
    (8, 256.0),
)
JOURNALS = {each: sqlite(each) for each in ("delete", "truncate", "persist", "memory", "wal", "off")}
STORES = {
    "duckdb": DUCKDB,
    "parquet": PARQUET,
    "delta": DELTA,
    "zarr2": zarr(2),
    "zarr3": zarr(3),
    "hdf5": HDF5,
}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return make_uv_environment(tmp_path_factory.mktemp("stores"), *dependency_group("stores")).python


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return make_pip_environment(tmp_path_factory.mktemp("models"), *dependency_group("models")).python


def carry_out(works, root, mode, **options):
    options |= {"writable": ["out/**"]} if mode == GRANTED else {}
    imports = "\n".join(work.imports for work in works)
    with Oracle(root, mode, prelude=imports, offline=True, random_names=RANDOM_NAMES, **options) as oracle:
        oracle.edit(lambda folder: (folder / "out").mkdir())
        for work in works:
            for code in work.first:
                oracle.ok(code, FIRST)
        oracle.shut_down(FIRST)
        for work in works:
            for code in work.second:
                oracle.ok(code, SECOND)
            assert oracle.ok(work.read, SECOND) == work.expected
        oracle.apply()
        # The bytes differ from the stock kernel's by chance, but not from those that a cell reads.
        seen = {name: entry for name, entry in oracle.seen(SECOND).items() if name.startswith("out/")}
        on_disk = {f"out/{name}": entry for name, entry in tree(oracle.users_folder / "out").items() if name}
        assert_same("the user's folder", seen, on_disk, "a cell")
        host = oracle.stock.kernel(SECOND)
        # So that nothing which a library remembers can lead to the stock kernel's own files.
        (oracle.stock_folder / "out").rename(root / "set-aside")
        host.ok(f"import os; os.chdir({str(oracle.users_folder)!r})")
        assert [host.value(work.read) for work in works] == [work.expected for work in works]


def together_and_alone(works):
    """Starting the kernels is most of the cost, so the usual run shares them."""
    alone = [pytest.param([work], id=name, marks=pytest.mark.thorough) for name, work in works.items()]
    return pytest.mark.parametrize("works", [pytest.param(list(works.values()), id="together"), *alone])


@pytest.mark.parametrize("mode", MODES)
@together_and_alone(JOURNALS)
def test_sqlite_keeps_every_committed_row(tmp_path, backend, works, mode):
    carry_out(works, tmp_path, mode, **backend)


@pytest.mark.parametrize("mode", MODES)
@together_and_alone(STORES)
def test_a_store_is_continued_by_another_notebook_and_opens_on_the_host(
    tmp_path, backend, stores, works, mode
):
    carry_out(works, tmp_path, mode, python=stores, **backend)


@pytest.mark.parametrize("mode", MODES)
def test_an_mlflow_run_is_continued_by_another_notebook_and_opens_on_the_host(
    tmp_path, backend, stores, mode
):
    # mlflow records absolute paths, and a shared project has the host's.
    carry_out([MLFLOW], tmp_path, mode, python=stores, share="project", **backend)


@pytest.mark.thorough
@pytest.mark.parametrize("mode", MODES)
def test_a_saved_model_is_saved_over_by_another_notebook_and_loads_on_the_host(
    tmp_path, backend, models, mode
):
    carry_out([PRETRAINED], tmp_path, mode, python=models, **backend)


@pytest.mark.thorough
def test_the_stock_kernel_agrees_with_itself_on_the_stores(tmp_path, stores):
    carry_out([*JOURNALS.values(), *STORES.values(), MLFLOW], tmp_path, GRANTED, python=stores, control=True)


@pytest.mark.thorough
def test_the_stock_kernel_agrees_with_itself_on_a_saved_model(tmp_path, models):
    carry_out([PRETRAINED], tmp_path, GRANTED, python=models, control=True)


def test_duckdb_spills_more_than_the_sandboxs_memory(kernels, stores, folder, thorough):
    memory, limit, spilled = ("2GiB", "1GB", 6 * 10**9) if thorough else ("500MiB", "100MB", 6 * 10**8)
    kernel, rows = kernels.start(python=stores, memory=memory), spilled // 60
    columns = ", ".join(f"hash(range + {number}) as c{number}" for number in range(10))
    kernel.ok(f"import duckdb; duckdb.sql(\"set memory_limit='{limit}'\")")
    kernel.ok(f"duckdb.sql('create table t as select range as n, {columns} from range({rows})')")
    assert (
        kernel.value("duckdb.sql('select sum(size) from duckdb_temporary_files()').fetchall()[0][0]")
        > spilled
    )
    assert (
        kernel.value("duckdb.sql('select count(*) from t where c9 = hash(n + 9)').fetchall()[0][0]") == rows
    )
    assert list(folder.iterdir()) == []
