"""Which requests to S3 an `aws` secret signs. No I/O.

Only what reads and writes objects is listed. The rest of S3, and what other services a server answers at the
same address, could hand out credentials or open a bucket to others.
"""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from cellwall.model.secrets import Secret
from cellwall.services.gate.exchange import NotPassed
from cellwall_guest.protocol.outside import split

_AMAZONS = re.compile(r".*\.(amazonaws\.com(\.cn)?|aws)")
_AMAZONS_S3 = re.compile(
    r"(?:(.+)\.)?s3(?:-fips|-accelerate)?(?:\.dualstack)?(?:[.-][a-z]{2}(?:-[a-z]+)+-\d)?\.amazonaws\.com(?:\.cn)?"
)
_FOR_WRITING = {"x-id", "versionId", "uploads", "uploadId", "partNumber", "tagging", "restore"}
_FOR_READING = _FOR_WRITING | {
    *("list-type", "prefix", "delimiter", "max-keys", "continuation-token", "start-after", "marker"),
    *("encoding-type", "fetch-owner", "versions", "key-marker", "version-id-marker", "upload-id-marker"),
    *("max-uploads", "max-parts", "part-number-marker", "max-buckets", "bucket-region"),
    *("location", "versioning", "attributes"),
}
_NO_BUCKETS = ("minio",)  # Its administration is there.
_KEPT_PRIVATE = ("", "private", "bucket-owner-read", "bucket-owner-full-control")


def _bucket_in_host(host: str, hosts: Sequence[str]) -> str:
    if _AMAZONS.fullmatch(host):
        if not (found := _AMAZONS_S3.fullmatch(host)):
            raise NotPassed("an aws secret signs only for S3, and this host is another service's")
        return found[1] or ""
    named = [split(each)[0] for each in hosts]
    below = (
        host.removesuffix(each[1:]) for each in named if each.startswith("*.") and host.endswith(each[1:])
    )
    return "" if host in named else min(below, key=len)


def _check_bucket(secret: Secret, path: str) -> None:
    """`path` begins with the bucket."""
    if buckets := secret.options.get("buckets"):
        if path.partition("/")[0] not in buckets:
            raise NotPassed(f"the secret {secret.name} is only for the buckets {', '.join(buckets)}")
        if ".." in re.split(r"[/\\]", path):
            raise NotPassed("a key with .. in it could lead to another bucket")


def check(
    secret: Secret, method: str, host: str, path: str, keys: set[str], headers: Mapping[str, str]
) -> None:
    """`path` is decoded, and `keys` are the query's. Raises NotPassed."""
    in_host = _bucket_in_host(host, secret.hosts)
    _check_bucket(secret, whole := in_host + path if in_host else path[1:])
    bucket, _, key = whole.partition("/")
    for name in headers.keys() & {"x-amz-copy-source", "x-amz-rename-source"}:
        _check_bucket(secret, unquote(headers[name]).removeprefix("/"))
    if method in ("GET", "HEAD"):
        is_listed = all(each in _FOR_READING or each.startswith("response-") for each in keys)
    elif secret.options.get("read_only"):
        raise NotPassed(f"the secret {secret.name} is for reading only")
    elif method == "POST":
        is_listed = bool(keys - {"x-id"}) and keys <= (_FOR_WRITING if key else {"delete", "x-id"})
    else:
        is_listed = method in ("PUT", "DELETE") and keys <= (_FOR_WRITING if key else {"x-id"})
    if not is_listed or bucket in _NO_BUCKETS or not (bucket or (method == "GET" and not key)):
        raise NotPassed("an aws secret signs only what lists, reads and writes objects")
    is_opening = headers.get("x-amz-acl", "") not in _KEPT_PRIVATE
    if is_opening or any(each.startswith("x-amz-grant-") for each in headers):
        raise NotPassed("an aws secret does not open objects to others")
