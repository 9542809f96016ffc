"""Recognises files that hold credentials, by name and by content."""

import os
import re
from collections.abc import Iterator

_NAMES = re.compile(
    r"""
      .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|gpg|ovpn|env|tfstate|tfvars|kubeconfig)
    | id_(rsa|dsa|ecdsa|ed25519)([._-].*)?
    | (.*[._-])?(credentials?|secrets?)(\.(json|ya?ml|toml|ini|cfg|conf|txt))?
    | (.*[._-])?credentials?\.(csv|pickle|pkl) | rootkey\.csv | token\.(pickle|pkl)
    | (client_secret|service[_-]?account).*\.json | (token|kaggle)\.json | .*accesskeys\.csv
    | (kernel|jpserver|nbserver)-.*\.json | jpserver-.*\.html | jupyter(hub)?_cookie_secret
    | kubeconfig | _netrc | htpasswd | pgpass(\.conf)?
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# Files and folders in which programs keep them.
_HIDDEN = re.compile(
    r"""\.( ssh | aws | azure | gcloud | gnupg | kube | docker | config | kaggle | huggingface | oci | dbt
         | netrc | pgpass | my\.cnf | npmrc | pypirc | boto | s3cfg | passwd.* | htpasswd | databrickscfg
         | renviron | cdsapirc | .*history | .*(token|secret|password|credential|key|auth).* )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_VARIABLES = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|API_?KEY|(^|_)(KEY|PASS|PAT|AUTH|DSN)(_|$)|_PWD$",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s]*[^/\s]@|password *=", re.IGNORECASE)
# What editors, browsers, file managers and people add to the name of a copy. Each leaves its groups.
_COPIES = re.compile(
    r"""
      (.+?) (?: ~ | \.~\d+~ | [._-] (?:bak|bk|backup|old|orig|original|save|sw[op]|tmp|txt|copy|\d[\d_T:-]*) )
    | (.+?) (?: \ ?\(\d+\) | \ \d+ | \ \([^()]*copy[^()]*\)
              | [ _-]+ (?:copy|bak|backup|old|orig|checkpoint) \ ?\d* ) (\.\w+)?
    | copy\ of\ (.+) | \#(.+)\#
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_MOST_COPIES = 4
_KEY_HEADS = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----")
# Code that handles keys has their first line too, so a key is that with some of its body.
_KEY_BODY = re.compile(rb"[\s\S]{0,200}?[A-Za-z0-9+/]{40}")
# Apart, since a pattern that begins with fixed text is searched for five times as fast.
_OTHER_KEYS = re.compile(rb"PuTTY-User-Key-File-\d: \w"), re.compile(rb"AGE-SECRET-KEY-1[0-9A-Z]{58}")
_CONNECTION_FILE = re.compile(rb'[^\w{]*\{.*"signature_scheme": *"hmac-', re.DOTALL)
# How PKCS #8 and PKCS #1 begin in binary: a sequence, the version 0, and an algorithm or a modulus.
_BINARY_KEY = re.compile(rb"\x30(\x82..|\x81.|\x2e)\x02\x01\x00(\x30.\x06|\x02\x82)", re.DOTALL)
# dbt's. A value in double braces comes from elsewhere.
_DBT_PASSWORD = re.compile(
    rb"""(?:^|[\s{,])["']?(?:pass(?:word)?|\w*(?:token|secret|passphrase)|secret_access_key)["']?: *["']?"""
    rb"""(?!\{\{)[^\s"'#]"""
)
_TOKENS = re.compile(
    rb"AKIA[0-9A-Z]{16}|gh[pousr]_[0-9A-Za-z]{36}|github_pat_\w{40}|xox[abprs]-[0-9A-Za-z-]{20}"
    rb"|AIza[\w-]{35}|hf_[0-9A-Za-z]{34}|sk_live_\w{20}|sk-(?:ant|proj)-[\w-]{30}"
)
_IN_GIT_CONFIG = re.compile(
    rb"https?://[^/\s]+@|://[^/\s:]+:[^/\s]+@|extraheader|pass(word)? *=|token *=", re.I
)
KEY_FILE_SIZE = 64 * 1024


def _with_originals(name: str) -> Iterator[str]:
    """It, and the names that it may be a copy of."""
    yield name
    for _ in range(_MOST_COPIES):
        if (found := _COPIES.fullmatch(name)) is None:
            return
        yield (name := "".join(filter(None, found.groups())))


def is_credential_name(name: str) -> bool:
    return any(each.lower().startswith(".env") or _NAMES.fullmatch(each) for each in _with_originals(name))


def is_dotenv_name(name: str) -> bool:
    return name == ".env" or name.startswith(".env.")


def is_hidden_credential(name: str) -> bool:
    return any(_HIDDEN.fullmatch(each) for each in _with_originals(name))


def is_credential_variable(name: str, value: str) -> bool:
    return bool(
        _VARIABLES.search(name) or _URL_WITH_PASSWORD.search(value) or holds_secret(os.fsencode(value))
    )


def holds_credential(name: str, data: bytes) -> bool:
    """For a whole file of at most `KEY_FILE_SIZE`."""
    if holds_key(data):
        return True
    is_dbts = any(each.lower() in ("profiles.yml", "profiles.yaml") for each in _with_originals(name))
    return is_dbts and _DBT_PASSWORD.search(data.replace(b"\0", b"")) is not None


def holds_password(git_config: bytes) -> bool:
    return _IN_GIT_CONFIG.search(git_config) is not None or holds_secret(git_config)


def holds_key(data: bytes) -> bool:
    """A private key, or the signing key in a Jupyter connection file."""
    # Without its zero bytes, ASCII that was saved as UTF-16 is ASCII again.
    text = data.replace(b"\0", b"")
    has_pem = any(
        _KEY_BODY.match(text, head.end()) or not text[: head.start()].strip(b"\xff\xfe\xef\xbb\xbf \r\n")
        for head in _KEY_HEADS.finditer(text)
    )
    return has_pem or bool(
        any(each.search(text) for each in _OTHER_KEYS)
        or _CONNECTION_FILE.match(text)
        or _BINARY_KEY.match(data)
    )


def holds_secret(data: bytes) -> bool:
    return holds_key(data) or _TOKENS.search(data) is not None
