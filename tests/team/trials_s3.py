"""`aws` secrets, against a real S3 server that checks signatures. test_team.py runs these."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from support.kernels import STOCK
from support.office import AWS, KEYS, NETWORK, S3
from support.searching import places_with

START = """
import boto3, botocore, io, os, numpy as np, pandas as pd
s3 = boto3.client('s3')
def refusal(call, **arguments):
    try: call(**arguments)
    except botocore.exceptions.ClientError as error: return str(error)
"""
TABLE = "table = pd.DataFrame({'n': np.arange(2_500_000), 'x': np.random.default_rng(0).random(2_500_000)})"
# Each writes the table to `url`, which takes several parts, and gives it back.
LIBRARIES = {
    "boto3": """
s3.upload_fileobj(io.BytesIO(table.to_parquet()), 'data', key); s3.download_fileobj('data', key, got := io.BytesIO())
back = pd.read_parquet(got)""",
    "s3fs": """
import s3fs
with s3fs.S3FileSystem().open(url, 'wb', block_size=5 << 20) as file: table.to_parquet(file)
back = pd.read_parquet(s3fs.S3FileSystem().open(url))""",
    "pyarrow": """
import pyarrow as pa, pyarrow.fs, pyarrow.parquet as pq
files = pa.fs.S3FileSystem(endpoint_override=os.environ['AWS_ENDPOINT_URL'])
pq.write_table(pa.table(table), url[5:], filesystem=files); back = pq.read_table(url[5:], filesystem=files).to_pandas()""",
    "polars": "import polars as pl; pl.from_pandas(table).write_parquet(url); back = pl.read_parquet(url).to_pandas()",
    "duckdb": f"""
import duckdb
db = duckdb.connect(config={{'extension_directory': '/extensions', 'allow_unsigned_extensions': True}})
db.sql("load httpfs; set s3_endpoint='{S3}'; set s3_url_style='path'")
db.from_df(table).write_parquet(url); back = db.read_parquet(url).df()""",
}


@pytest.fixture
def start(kernels, office, s3):
    def start(environ=None, **options):
        secrets, python = {"TEAM": AWS | options}, f"{office}/bin/python"
        kernel = kernels.start(
            environ=environ or {},
            python=python,
            network=NETWORK,
            secrets=secrets,
            preload=[],
            mounts={"/extensions": f"{office}/duckdb/extensions"},
        )
        kernel.ok(START)
        return kernel

    return start


@pytest.mark.parametrize("endpoint", [f"https://{S3}", f"http://{S3}:8333"])
def test_libraries_write_and_read_parquet_unchanged(start, s3, endpoint):
    kernel = start({"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"})
    kernel.ok(TABLE)
    for name, code in LIBRARIES.items():
        kernel.ok(f"key = 'a b+é/year=2026/{name}.parquet'; url = 's3://data/' + key\n{code}")
        assert kernel.value("back.equals(table)"), name
    listed = s3.list_objects_v2(Bucket="data", Prefix="a b+é/")["Contents"]
    assert len(listed) == len(LIBRARIES) and sum("-" in each["ETag"] for each in listed) >= 3
    assert kernel.value("len(s3.list_objects_v2(Bucket='data', Prefix='a b+é/')['Contents'])") == len(listed)


def test_a_body_that_is_signed_in_chunks_is_signed_anew(start, s3):
    """As Java's and Go's clients send it."""
    kernel = start()
    kernel.ok(f"""
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
def put(key, kind, end, **headers):
    chunks = [b'a' * 70000, b'b' * 9000, b'']
    body = b'\\r\\n'.join(b'%x;chunk-signature=%s\\r\\n%s' % (len(each), b'0' * 64, each) for each in chunks) + end
    headers |= {{'X-Amz-Content-SHA256': kind, 'X-Amz-Decoded-Content-Length': '79000', 'Content-Encoding': 'aws-chunked'}}
    request = AWSRequest('PUT', 'https://{S3}/data/' + key, headers)
    SigV4Auth(boto3.Session().get_credentials(), 's3', 'us-east-1').add_auth(request)
    return requests.put(request.url, body, headers=dict(request.headers)).status_code
import base64, zlib
checksum = base64.b64encode(zlib.crc32(b'a' * 70000 + b'b' * 9000).to_bytes(4))
trailer = b'x-amz-checksum-crc32:%s\\r\\nx-amz-trailer-signature:%s\\r\\n\\r\\n' % (checksum, b'0' * 64)
""")
    kind = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
    assert kernel.value(f"put('plain', {kind!r}, b'\\r\\n')") == 200
    assert (
        kernel.value(
            f"put('trailed', '{kind}-TRAILER', trailer, **{{'X-Amz-Trailer': 'x-amz-checksum-crc32'}})"
        )
        == 200
    )
    for key in ("plain", "trailed"):
        assert s3.get_object(Bucket="data", Key=key)["Body"].read() == b"a" * 70000 + b"b" * 9000


def test_the_placeholder_is_worthless_by_itself_and_the_keys_are_nowhere(start, kernels):
    kernel, read = start(), "s3.get_object(Bucket='data', Key='note')['Body'].read()"
    assert kernel.value(read) == b"data"
    placeholders = kernel.value(
        "{name: value for name, value in os.environ.items() if name.startswith('AWS_')}"
    )
    stock = kernels.start(STOCK, environ=placeholders)
    stock.ok(START)
    assert "InvalidAccessKeyId" in stock.run(read).traceback
    presigned = "s3.generate_presigned_url('get_object', {'Bucket': 'data', 'Key': 'note'})"
    assert kernel.value(f"import requests; requests.get({presigned}).status_code") == 403
    assert "NoSuchKey" in kernel.value("refusal(s3.get_object, Bucket='data', Key='absent')")
    for call in (
        f"boto3.client('sts', endpoint_url='https://{S3}').get_session_token",
        f"boto3.client('iam', endpoint_url='https://{S3}').create_access_key",
    ):
        assert "signs only for S3" in kernel.run(f"{call}()").shown
    for call in ("s3.create_session, Bucket='data'", "s3.put_bucket_policy, Bucket='data', Policy='{}'"):
        assert "only what lists, reads and writes objects" in kernel.value(f"refusal({call})")
    assert "to others" in kernel.value("refusal(s3.put_object, Bucket='data', Key='a', ACL='public-read')")
    kernel.ok("%hibernate")
    assert kernel.value(read) == b"data"
    key, secret = next(iter(KEYS.items()))
    assert places_with(key, kernel) == places_with(secret, kernel) == []
    assert places_with(placeholders["AWS_SECRET_ACCESS_KEY"], kernel)


def test_a_secret_can_be_bound_to_buckets_and_to_reading(start, s3):
    bound, reading = start(buckets="data"), start(read_only=True)
    bound.ok("s3.copy_object(Bucket='data', Key='copy', CopySource='data/note')")
    bound.ok("s3.delete_objects(Bucket='data', Delete={'Objects': [{'Key': 'copy'}]})")
    for call in (
        "s3.get_object, Bucket='payroll', Key='note'",
        "s3.get_object, Bucket='data', Key='../payroll/note'",
        "s3.copy_object, Bucket='data', Key='stolen', CopySource='payroll/note'",
        "s3.copy_object, Bucket='data', Key='stolen', CopySource='data/../payroll/note'",
        "s3.list_buckets",
    ):
        assert "Cellwall's gate" in bound.value(f"refusal({call})"), call
    assert reading.value("s3.get_object(Bucket='payroll', Key='note')['Body'].read()") == b"payroll"
    for call in ("s3.put_object, Body=bytes(3 << 20)", "s3.delete_object", "s3.create_multipart_upload"):
        assert "for reading only" in reading.value(f"refusal({call}, Bucket='data', Key='note')")
    assert s3.get_object(Bucket="data", Key="note")["Body"].read() == b"data"


def test_credentials_come_from_botocores_chain_and_are_refreshed(start, tmp_path, monkeypatch):
    def issue(key, secret):
        soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        told = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": secret, "Expiration": soon}
        (tmp_path / "issued").write_text(json.dumps(told))

    (tmp_path / "config").write_text(f"[profile team]\ncredential_process = cat {tmp_path}/issued\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    kernel, look = start(profile="team"), "refusal(s3.get_object, Bucket='data', Key='note')"
    assert "AWS credentials cannot be had" in kernel.value(look)
    for key, secret in KEYS.items():
        issue(key, "outdated-secret")
        assert "SignatureDoesNotMatch" in kernel.value(look)
        issue(key, secret)
        assert kernel.value(f"{look} is None")
