"""S3 and PostgreSQL through secrets, and a new user of a shared store, in a network of their own.

It needs root, which can act as other users.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import boto3

from driver import SANDBOX, Row, alternate, kernel, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import accounts, office, servers
from support.isolation import isolated
from support.small_world import PRIVATE, World

_QUERIES = 1000
_SET_UP = f"""
import numpy as np, psycopg, pyarrow as pa, pyarrow.fs, pyarrow.parquet as pq
db = psycopg.connect("host={office.DATABASE} user=analyst dbname=postgres", autocommit=True)
files = pa.fs.S3FileSystem(endpoint_override="{office.S3}")
"""
_WRITE = "pq.write_table(pa.table({'x': np.random.random(24_200_000)}), 'data/big.parquet', filesystem=files)"
_READ = "table = pq.read_table('data/big.parquet', filesystem=files)"
# Only what the S3 server sends is slowed.
_GIGABIT = """
tc qdisc add dev lo root handle 1: htb
tc class add dev lo parent 1: classid 1:1 htb rate 1gbit burst 1mb cburst 1mb quantum 65536
tc filter add dev lo parent 1: protocol ip u32 match ip sport 443 0xffff flowid 1:1
"""


def _data(scratch: Path, prefix: Path, world: World) -> Iterator[Row]:
    os.environ |= office.only_these_keys(next(iter(office.KEYS))) | {"PGPASSWORD": office.PASSWORD}
    secrets = {"LAKE": office.AWS, "PGPASSWORD": office.POSTGRES | {"from_env": "PGPASSWORD"}}
    profile = {"network": office.NETWORK, "secrets": secrets, "network_limit": "1TiB", "memory": "4GiB"}
    chain, rules = world.authority.chain_for, "hostssl all all 0.0.0.0/0 scram-sha-256"
    os.environ["JUPYTER_PATH"] = f"{prefix}/share/jupyter"
    subprocess.run(
        [prefix / "bin/python", "-m", "ipykernel", "install", "--sys-prefix", "--name=office"],
        capture_output=True,
        check=True,
    )
    with (
        servers.seaweedfs(prefix / "bin/weed", scratch, PRIVATE, office.KEYS, chain(office.S3)),
        servers.postgresql(scratch, PRIVATE, rules, office.PASSWORD, chain(office.DATABASE)),
        tempfile.TemporaryDirectory() as folder,
        kernel("office", Path(folder)) as stock,
        kernel(SANDBOX, Path(folder), python=f"{prefix}/bin/python", **profile) as ours,
    ):
        boto3.client("s3").create_bucket(Bucket="data")
        for each in (stock, ours):
            each.run(_SET_UP)
        stock.run(_WRITE)
        code = f"for _ in range({_QUERIES}): db.execute('select 1').fetchone()"
        row = alternate("", partial(stock.run, code), partial(ours.run, code), 7)
        more = (statistics.median(row.measured) - statistics.median(row.baseline)) / _QUERIES
        yield Row("A small PostgreSQL query, more than stock", [], [more], 0.0015)
        reading = partial(stock.run, _READ), partial(ours.run, _READ)
        yield alternate("Read 200 MB of Parquet from S3, over loopback", *reading, 5)
        subprocess.run(["sh", "-ec", _GIGABIT], check=True)
        yield alternate("… at the pace of a gigabit line", *reading, 5, 1.3)


def _new_user(prefix: Path, world: World) -> Iterator[Row]:
    with accounts.machine(prefix, world.authority.certificate) as machine:
        machine.fill("--for", ",".join(accounts.USERS))
        machine.set_policy(shared_store=str(machine.store))
        first, second = (
            [timed(partial(machine.cell, user, "1")) for user in accounts.USERS] for _ in range(2)
        )
        yield Row("A new user's first sandbox, against their second", second, first, 2)
        print(f"| Disk for a new user | | {machine.used_by('ada')[0] / 1e6:.1f} MB | | 30 MB |")


def rows(scratch: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as prefix:
        os.chmod(prefix, 0o755)
        office.make_office(Path(prefix, "office"))
        command = isolated([sys.executable, __file__, scratch, Path(prefix, "office")])
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    yield from (each for each in printed.splitlines() if each.startswith("|"))


def main(scratch: Path, prefix: Path) -> None:
    world = World(scratch)
    world.names |= dict.fromkeys((office.S3, office.DATABASE), PRIVATE)
    for group in (_data(scratch, prefix, world), _new_user(prefix, world)):
        for row in group:
            print(row, flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
