"""Signs a guest's requests to S3 anew, with the host's credentials and AWS's Signature Version 4."""

import asyncio
import hashlib
import hmac
import re
import time
from functools import reduce
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

import h11

from cellwall.model.secrets import Secret, aws_key_id, aws_session
from cellwall.services.gate import s3_rules
from cellwall.services.gate.exchange import NotPassed, Passing
from cellwall.services.gate.masking import Mask

_ALGORITHM = "AWS4-HMAC-SHA256"
_AUTHORIZATION = re.compile(
    rf"{_ALGORITHM} +Credential=\w+/\d{{8}}/([\w-]*)/([\w-]+)/aws4_request,.*", re.ASCII
)
_REPLACED = ("authorization", "x-amz-date", "x-amz-security-token", "x-http-method-override")
_FIRST_ERROR = 300  # An error quotes what was signed. An object's bytes stay as they are.
_PAYLOAD = "x-amz-content-sha256"
_CHUNK = re.compile(rb"([0-9a-fA-F]{1,8});chunk-signature=[0-9a-f]{64}\r\n")
_TRAILER = re.compile(rb"(.*?)x-amz-trailer-signature:[0-9a-f]{64}", re.S)
_LONGEST_CHUNK, _LONGEST_LINE = 16 << 20, 1024


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _escaped(text: str, safe: str = "") -> str:
    return quote(text, safe, errors="surrogateescape")


class _Chain:
    """A request's signatures. Each of a body's chunks is signed over the one before."""

    def __init__(self, secret_key: str, region: str) -> None:
        self.stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self.scope = f"{self.stamp[:8]}/{region}/s3/aws4_request"
        steps = self.scope.encode().split(b"/")
        self._key = reduce(
            lambda key, step: hmac.digest(key, step, "sha256"), steps, f"AWS4{secret_key}".encode()
        )
        self.last = ""

    def sign(self, kind: str, *digests: str) -> str:
        lines = (_ALGORITHM + kind, self.stamp, self.scope, self.last, *digests)
        self.last = hmac.new(self._key, "\n".join(filter(None, lines)).encode(), "sha256").hexdigest()
        return self.last


class _SignedInChunks(Passing):
    """Each signature in the body is replaced by one of the same length."""

    def begin(self, chain: _Chain, has_trailer: bool) -> Passing:
        self._chain, self._awaits_trailer = chain, has_trailer
        self._held, self._has_ended = bytearray(), False
        return self

    def sent(self, data: bytes) -> bytes:
        self._held += data
        return b"".join(iter(self._next_part, b""))

    def _take(self, size: int) -> bytes:
        taken = bytes(self._held[:size])
        del self._held[:size]
        return taken

    def _next_part(self) -> bytes:
        if self._has_ended and not self._awaits_trailer:
            return self._take(len(self._held))
        if not (found := (_TRAILER if self._has_ended else _CHUNK).match(bytes(self._held[:_LONGEST_LINE]))):
            if len(self._held) > _LONGEST_LINE:
                raise NotPassed("the body's chunks are not as its headers say")
            return b""
        if self._has_ended:
            self._awaits_trailer = False
            signature = self._chain.sign(
                "-TRAILER", _sha256(b"".join(each + b"\n" for each in found[1].split()))
            )
            return self._take(found.end())[:-64] + signature.encode()
        if (size := int(found[1], 16)) > _LONGEST_CHUNK:
            raise NotPassed(f"a signed chunk may have {_LONGEST_CHUNK >> 20} MiB at most")
        if len(self._held) < found.end() + (framed := size and size + 2):
            return b""
        line, chunk, self._has_ended = self._take(found.end()), self._take(framed), not size
        return (
            line[:-66]
            + self._chain.sign("-PAYLOAD", _sha256(b""), _sha256(chunk[:size])).encode()
            + b"\r\n"
            + chunk
        )

    def reply(self, response: h11.Response) -> h11.Response:
        """An error may quote any of the chain's signatures, so only its code passes."""
        if response.status_code == 403:
            raise NotPassed("the server refused the upload (status 403)")
        return super().reply(response)


class Signer:
    def __init__(self, secret: Secret) -> None:
        self.name, self._secret = secret.name, secret
        self._credentials: Any = None

    def is_for(self, request: h11.Request) -> bool:
        return aws_key_id(self.name).encode() in dict(request.headers).get(b"authorization", b"")

    def _current(self) -> Any:
        """botocore refreshes those that are about to expire, which may take a while."""
        try:
            self._credentials = self._credentials or aws_session(self._secret.options).get_credentials()
            if self._credentials:
                return self._credentials.get_frozen_credentials()
        except Exception as error:  # A provider may raise anything, and its text may hold a key.
            raise NotPassed(f"the host's AWS credentials cannot be had ({type(error).__name__})") from None
        raise NotPassed("the host has no AWS credentials")

    async def pass_on(self, request: h11.Request, host: str) -> Passing:
        """What is checked and signed is what is sent: the target and the headers are written anew."""
        headers: dict[str, str] = {}
        for name, value in ((name.decode(), value.decode("latin-1")) for name, value in request.headers):
            if name in headers and name.startswith("x-amz-") and not name.startswith("x-amz-meta-"):
                raise NotPassed(f"the request has the header {name[:50]} twice")
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        if not (claimed := _AUTHORIZATION.fullmatch(headers["authorization"])) or claimed[2] != "s3":
            raise NotPassed("an aws secret signs only for S3, with Signature Version 4")
        method, (path, _, typed) = request.method.decode(), request.target.decode().partition("?")
        path, query = (
            unquote(path, errors="surrogateescape"),
            parse_qsl(typed, True, errors="surrogateescape"),
        )
        s3_rules.check(self._secret, method, host, path, {key for key, _ in query}, headers)
        credentials = await asyncio.to_thread(self._current)
        chain, payload = _Chain(credentials.secret_key, claimed[1]), headers.get(_PAYLOAD, "UNSIGNED-PAYLOAD")
        headers = {name: value for name, value in headers.items() if name not in _REPLACED}
        headers |= {"x-amz-date": chain.stamp, _PAYLOAD: payload}
        headers |= {"x-amz-security-token": credentials.token} if credentials.token else {}
        wanted = {"host", "content-type", "content-md5", "range"}
        signed = sorted(name for name in headers if name in wanted or name.startswith("x-amz-"))
        path, pairs = _escaped(path, "/"), sorted((_escaped(key), _escaped(value)) for key, value in query)
        search, lines = (
            "&".join(map("=".join, pairs)),
            (f"{name}:{re.sub(' +', ' ', headers[name])}" for name in signed),
        )
        canonical = "\n".join([method, path, search, *lines, "", ";".join(signed), payload])
        signature = chain.sign("", _sha256(canonical.encode("latin-1")))
        headers["authorization"] = (
            f"{_ALGORITHM} Credential={credentials.access_key}/{chain.scope}, "
            f"SignedHeaders={';'.join(signed)}, Signature={signature}"
        )
        headers["accept-encoding"] = "identity"
        private = [credentials.access_key, credentials.secret_key, credentials.token or "", chain.last]
        written = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        passing = (
            request.method,
            f"{path}?{search}".removesuffix("?").encode(),
            written,
            Mask(private),
            _FIRST_ERROR,
        )
        if payload.startswith(f"STREAMING-{_ALGORITHM}"):
            return _SignedInChunks(*passing).begin(chain, payload.endswith("-TRAILER"))
        return Passing(*passing)
