"""Recognises files that hold credentials, by name and by content."""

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
KEY_FILE_SIZE = 16 * 1024


def is_credential_name(name: str) -> bool:
    return name.lower().startswith(".env") or _NAMES.fullmatch(name) is not None


def holds_key(data: bytes) -> bool:
    """A private key, or the signing key in a Jupyter connection file."""
    # Without its zero bytes, ASCII that was saved as UTF-16 is ASCII again.
    return _KEYS.search(data.replace(b"\0", b"")) is not None


def holds_secret(data: bytes) -> bool:
    return holds_key(data) or _TOKENS.search(data) is not None
