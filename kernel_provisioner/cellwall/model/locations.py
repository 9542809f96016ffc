"""Where Cellwall keeps its state."""

import os
import pwd
from contextlib import suppress
from pathlib import Path

# Where distributions keep the certificates of the authorities that they trust.
SYSTEM_AUTHORITIES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
PROJECT_MARKERS = (
    *(".git", ".hg", ".jj", ".dvc", ".here", "pyproject.toml", "setup.py", "setup.cfg"),
    *("pixi.toml", "Pipfile", "environment.yml", "environment.yaml"),
)


def state_folder() -> Path:
    if chosen := os.environ.get("CELLWALL_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("cellwall")


def is_home_or_above(folder: Path) -> bool:
    homes = [Path.home()]
    with suppress(KeyError):
        homes.append(Path(pwd.getpwuid(os.geteuid()).pw_dir))
    return folder.parent == Path("/home") or any(home.resolve().is_relative_to(folder) for home in homes)


def named_bundles() -> list[str]:
    """The certificate authorities that the user has chosen besides the system's, such as a company's."""
    named = map(os.environ.get, ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "CURL_CA_BUNDLE"))
    return [path for path in named if path and path not in SYSTEM_AUTHORITIES]
