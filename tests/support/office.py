"""For the pytest inside a namespace: a team's Python environment, its S3 server and its database."""

import os
from pathlib import Path

import boto3
import pytest
from botocore.config import Config

from support import servers
from support.environments import CHECKOUT, make_conda_environment
from support.small_world import PRIVATE

S3, DATABASE = "s3.corp.test", "db.corp.test"
KEYS = {f"AKIA{os.urandom(8).hex().upper()}": os.urandom(20).hex() for _ in range(2)}
PASSWORD = f"pä ss'{os.urandom(8).hex()}"
AWS = {"kind": "aws", "hosts": [S3, f"{S3}:8333"]}
POSTGRES = {"kind": "postgres", "from_env": "DB_PASSWORD", "user": "analyst", "hosts": [DATABASE]}
NETWORK = [
    f"{host}:{port}{pin}"
    for host, port in ((S3, 443), (S3, 8333), (DATABASE, 5432))
    for pin in ("", f"@{PRIVATE}")
]


def make_office(path, *more):
    """Outside the namespace, since it downloads. Every user can read it."""
    environment = make_conda_environment(
        path, "python=3.12", "seaweedfs", "python-duckdb", "duckdb-extension-httpfs", *more
    )
    clients = (
        "boto3 s3fs pyarrow polars pandas sqlalchemy psycopg[binary] pymongo httplib2 httpx grpcio requests"
    )
    environment.add_with_uv(f"{CHECKOUT}[aws]", *clients.split())
    return environment


def only_these_keys(key):
    """botocore is to find nothing of this machine's, and to ask no metadata service."""
    return {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": KEYS[key],
        "AWS_ENDPOINT_URL": f"https://{S3}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@pytest.fixture(scope="session")
def office():
    return Path(os.environ["CELLWALL_TEST_OFFICE"])


@pytest.fixture(scope="session")
def s3_server(whole_world, office, tmp_path_factory):
    os.environ |= only_these_keys(next(iter(KEYS)))
    chain = whole_world.authority.chain_for(S3)
    with servers.seaweedfs(office / "bin/weed", tmp_path_factory.mktemp("s3"), PRIVATE, KEYS, chain):
        client = boto3.client(
            "s3", endpoint_url=f"http://{PRIVATE}:8333", config=Config(retries={"max_attempts": 8})
        )
        for bucket in ("data", "payroll"):
            client.create_bucket(Bucket=bucket)
            client.put_object(Bucket=bucket, Key="note", Body=bucket.encode())
        yield client


@pytest.fixture
def s3(s3_server, world):
    """A client of the host's."""
    world.names[S3] = PRIVATE
    return s3_server


@pytest.fixture(scope="session")
def database_server(whole_world, tmp_path_factory):
    folder, chain = tmp_path_factory.mktemp("pg"), whole_world.authority.chain_for(DATABASE)
    with servers.postgresql(folder, PRIVATE, "hostssl all all 0.0.0.0/0 scram-sha-256", PASSWORD, chain):
        yield


@pytest.fixture
def database(database_server, world, monkeypatch):
    world.names[DATABASE] = PRIVATE
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
