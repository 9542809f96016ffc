"""Recognises files that hold credentials, by name and by content."""

import os
import re

_NAMES = re.compile(
    r"""
      .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|gpg|ovpn|env|tfstate|tfvars|kubeconfig)
    | .*\.(pem|key|env|tfstate)\.(bak|backup|old|orig|txt)
    | id_(rsa|dsa|ecdsa|ed25519)([._-].*)?
    | (.*[._-])?(credentials?|secrets?)(\.(json|ya?ml|toml|ini|cfg|conf|txt))?
    | (client_secret|service[_-]?account).*\.json | (token|kaggle)\.json | .*accesskeys\.csv
    | (kernel|jpserver|nbserver)-.*\.json | jpserver-.*\.html | jupyter(hub)?_cookie_secret
    | kubeconfig | _netrc | htpasswd | pgpass(\.conf)?
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_KEYS = re.compile(rb'-----BEGIN [A-Z ]{0,20}PRIVATE KEY|PuTTY-User-Key-File-|"signature_scheme": *"hmac-')
_TOKENS = re.compile(
    rb"AKIA[0-9A-Z]{16}|gh[pousr]_[0-9A-Za-z]{36}|github_pat_\w{40}|xox[abprs]-[0-9A-Za-z-]{20}"
    rb"|AIza[\w-]{35}|hf_[0-9A-Za-z]{34}|sk_live_\w{20}|sk-(?:ant|proj)-[\w-]{30}"
)
_IN_GIT_CONFIG = re.compile(
    rb"https?://[^/\s]+@|://[^/\s:]+:[^/\s]+@|extraheader|pass(word)? *=|token *=", re.I
)
KEY_FILE_SIZE = 16 * 1024


def is_credential_name(name: str) -> bool:
    return name.lower().startswith(".env") or _NAMES.fullmatch(name) is not None


def may_hold_key(name: str, mode: int, size: int) -> bool:
    """Whether a file is worth showing to `holds_key`."""
    suffix = os.path.splitext(name)[1]
    is_likely = suffix.lower() in ("", ".json", ".txt") or not mode & 0o077
    # Python and Jupyter know their files by these very letters, so KEY.PY is not code.
    return size <= KEY_FILE_SIZE and is_likely and suffix not in (".py", ".ipynb")


def holds_password(git_config: bytes) -> bool:
    return _IN_GIT_CONFIG.search(git_config) is not None or holds_secret(git_config)


def holds_key(data: bytes) -> bool:
    """A private key, or the signing key in a Jupyter connection file."""
    # Without its zero bytes, ASCII that was saved as UTF-16 is ASCII again.
    return _KEYS.search(data.replace(b"\0", b"")) is not None


def holds_secret(data: bytes) -> bool:
    return holds_key(data) or _TOKENS.search(data) is not None
