"""Which requests an `aws` secret signs at Amazon's own names, and what it hides. No connection is tried."""

import asyncio
from types import SimpleNamespace

import h11
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from cellwall.model.secrets import Secret, aws_key_id
from cellwall.services.gate.exchange import NotPassed
from cellwall.services.gate.s3 import Signer

SECRET = Secret("LAKE", ["*.amazonaws.com", "*.store.corp"], "", "aws", {"buckets": ["data"]})
REAL = Credentials("AKIAREALKEYID", "real-secret-key", "real/session+token")


def passed(line, **more):
    method, host, target = line.split()
    claim = (
        f"AWS4-HMAC-SHA256 Credential={aws_key_id('LAKE')}/20270101/eu-west-1/s3/aws4_request, Signature=0"
    )
    signer = Signer(SECRET)
    signer._credentials = SimpleNamespace(get_frozen_credentials=lambda: REAL)
    headers = {"Host": host, "Authorization": claim} | {
        name.replace("_", "-"): each for name, each in more.items()
    }
    return asyncio.run(
        signer.pass_on(h11.Request(method=method, target=target, headers=headers.items()), host)
    )


@pytest.mark.parametrize(
    "line",
    [
        "GET data.s3.amazonaws.com /payroll/a%20b%2B~",
        "GET data.s3.dualstack.eu-west-1.amazonaws.com /?prefix=a%2Fb&list-type=2",
        "POST s3-us-gov-west-1.amazonaws.com /data/key?uploads",
        "DELETE data.store.corp /key",
    ],
)
def test_a_signature_is_the_one_that_botocore_makes(line):
    passing = passed(line, x_amz_meta_note="two  spaces")
    headers = {name.decode(): value.decode() for name, value in passing.headers}
    authorization, _ = headers.pop("authorization"), headers.pop("accept-encoding")
    request = AWSRequest(line.split()[0], f"https://{headers['host']}{line.split()[2]}", headers)
    request.context["timestamp"], theirs = headers["x-amz-date"], S3SigV4Auth(REAL, "s3", "eu-west-1")
    signature = theirs.signature(theirs.string_to_sign(request, theirs.canonical_request(request)), request)
    assert authorization.endswith(f"Signature={signature}") and headers["x-amz-security-token"] == REAL.token
    echo = f"{authorization} {REAL.token} {REAL.token.encode().hex(' ')}".encode()
    passing.reply(h11.Response(status_code=403, headers=[]))
    shown = (passing.received(echo, False) + passing.received(b"", True)).decode()
    assert not any(each in shown for each in (signature, REAL.access_key, "+token", b"token".hex(" ")))


@pytest.mark.parametrize(
    "line",
    [
        "GET payroll.s3.amazonaws.com /data/key",
        "GET data.s3.payroll.s3.amazonaws.com /key",
        "GET payroll.store.corp /data/key",
        "GET s3.amazonaws.com /data/%2e%2e/payroll/key",
        "GET s3.amazonaws.com //data/key",
        "GET sts.amazonaws.com /data?Action=GetSessionToken",
        "GET data.execute-api.eu-west-1.amazonaws.com /data/key",
        "GET data.s3-control.eu-west-1.amazonaws.com /v20180820/accessgrantsinstance/dataaccess",
        "GET data.s3.amazonaws.com /?session",
        "GET data.s3.amazonaws.com /key?X-Amz-Credential=a",
        "PUT data.s3.amazonaws.com /?replication",
        "PUT data.s3.amazonaws.com /key?acl",
        "POST data.s3.amazonaws.com /",
    ],
)
def test_another_bucket_or_service_and_what_could_give_access_are_not_signed(line):
    with pytest.raises(NotPassed):
        passed(line)
