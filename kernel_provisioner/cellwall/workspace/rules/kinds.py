"""What an artifact is: its type, whether it is passive data, and what a person should know before opening it.

This reads hostile bytes, always under a bound.
"""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from cellwall.model.credentials import holds_secret, is_credential_name
from cellwall_guest.protocol import paths

_SHEET = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_PASSIVE = {
    ".arrow": "application/vnd.apache.arrow.file",
    ".avro": "application/avro",
    ".bmp": "image/bmp",
    ".csv": "text/csv",
    ".feather": "application/vnd.apache.arrow.file",
    ".flac": "audio/flac",
    ".geojson": "application/geo+json",
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".json": "application/json",
    ".jsonl": "application/x-ndjson",
    ".log": "text/plain",
    ".mp3": "audio/mpeg",
    ".mp4": "video/mp4",
    ".nc": "application/x-netcdf",
    ".ndjson": "application/x-ndjson",
    ".npy": "application/x-npy",
    ".npz": "application/x-npz",
    ".ogg": "audio/ogg",
    ".orc": "application/x-orc",
    ".parquet": "application/vnd.apache.parquet",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".safetensors": "application/x-safetensors",
    ".tif": "image/tiff",
    ".tiff": "image/tiff",
    ".tsv": "text/tab-separated-values",
    ".txt": "text/plain",
    ".wav": "audio/wav",
    ".webm": "video/webm",
    ".webp": "image/webp",
    ".xlsx": _SHEET,
}
_OTHER = {
    ".gz": "application/gzip",
    ".html": "text/html",
    ".ipynb": "application/x-ipynb+json",
    ".js": "text/javascript",
    ".md": "text/markdown",
    ".py": "text/x-python",
    ".sh": "text/x-shellscript",
    ".svg": "image/svg+xml",
    ".toml": "application/toml",
    ".xml": "application/xml",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".zip": "application/zip",
}
# Text and JSON files that programs act on.
_CONFIGURATION = re.compile(
    r"""
      .*(requirements|constraints).*\.txt | (cmakelists|cmakecache|conanfile|runtime|apt|entry_points)\.txt
    | (.*[._-])?(\w*config|settings|manifest|mcp|lock)([._-].*)?\.json | .*\.(vl|vg|tf|tfvars)\.json
    | (package|composer|deno|kernel|tasks|launch|devcontainer|overrides|renovate|nodemon|vcpkg|cmake\w*)\.json
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CODE = re.compile(
    r"""
      .*\.(py[ciowxz]?|pxd|ipy|ipynb|[rq]md|r|rprofile|rproj|jl|m|do|sas|sql|lua|rb|pl|pm|php|go|rs)
    | .*\.([cm]?[jt]sx?|vue|c|cc|cpp|cu|h|hpp|f|f90|so(\.[\d.]+)?|dylib|dll|exe|com|msi)
    | .*\.(java|kts?|scala|jar|class|wasm|node|whl|egg|service|smk|nf)
    | .*\.((ba|z|k|c|fi)?sh|command|bat|cmd|psm?1|vbs|hta|scpt|appimage|run|desktop|lnk|url|webloc)
    | .*\.(mk|cmake|gradle|bazel|bzl|nix|tf|dvc|dockerfile|j2|jinja2?|ex[sx]?|el|vim|egg-link)
    | .*\.(ninja|groovy|sbt|just|rake|gemspec|podspec|spec|ac|am|m4|gypi?|gni?|star|hcl)
    | .*\.((cs|fs|vcx)proj|targets) | (brew|earth|tilt|task)file
    | ((gnu)?make|docker|container|snake|just|rake|gem|pip|proc|jenkins|vagrant)file([._-].*)?
    | .*\.jenkinsfile | (gradle|mvn)w | meson(\.build|\.options|_options\.txt) | wscript | buck
    | scons(truct|cript) | configure | build | workspace | head
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_OBEYED = re.compile(
    r"""
      .*\.(toml|ya?ml|ini|cfg|conf|config|properties|plist|lock|in|mplstyle|code-workspace|json[5c]|mdc)
    | [^.]*rc | config | codeowners | (pom|build|settings)\.xml | (agents?|claude|gemini|skill)(\.\w+)?\.md
    | (.*[._-])?(instructions|prompt|chatmode|agent)\.md | (conventions|qwen|warp)\.md
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# What data stores keep about themselves, though it is named as configuration is, or hidden.
_HIDDEN_METADATA = re.compile(r"\.(zarray|zattrs|zgroup|zmetadata|.+\.crc)")
_METADATA = re.compile(
    r"""
      (meta|hparams)\.yaml | chat_template\.jinja | config_sentence_transformers\.json
    | (adapter|generation|processor|preprocessor|quantiz(e|ation))_config\.json
    | (scheduler|sentence_bert|tokenizer)_config\.json
    """,
    re.VERBOSE,
)
# These count only in a folder that also has a file of the model's.
_MODEL_METADATA = {
    re.compile(r"config\.json"): re.compile(
        r".*\.(safetensors|onnx|h5|msgpack)|.*model.*\.bin|tokenizer\.json"
    ),
    re.compile(r"(conda|python_env)\.yaml|requirements\.txt"): re.compile("MLmodel"),
}
_SCRATCH = re.compile(rf"(^|/)(\.cache/|\.tmp/|{re.escape(paths.UPLOAD_PREFIX)})")
_MLFLOW_TRASH = ".trash"
_LOG = re.compile(
    r".*\.(log|out|err)|.*\.tfevents\..*|.*(?<![a-z])(log|metric|histor|progress).*\.(txt|csv|tsv|jsonl|ndjson)",
    re.IGNORECASE | re.DOTALL,
)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PROGRAM_FOLDERS = re.compile(
    r"node_modules|(site|dist)-packages|__pycache__|requirements|.*\.(dist|egg)-info", re.IGNORECASE
)
_MACRO_SUFFIXES = (".xlsm", ".xlsb", ".xltm", ".xlam", ".docm", ".pptm")
_FORMULA_CELL = re.compile(
    rb"""(?:^|[,;\t|\r]) {0,8}"? {0,8}(?:[=@][\w("'+-]"""
    # Digits alone, as in a phone number, call no function.
    rb"""|[+-](?![\d ()./-]{0,40}+"?(?:[,;\t\r\n]|\Z))[^,;\t\r\n]{0,80}[(|!])""",
    re.M,
)
_MAX_PATH = 1024
_SCANNED = 8 << 20
_MAX_ZIP_DIRECTORY = 1 << 20

SECRET, FORMULAS, MACROS = "secret", "formulas", "macros"


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def mime_of(path: str) -> str:
    return _PASSIVE.get(suffix := _suffix(path)) or _OTHER.get(suffix, "application/octet-stream")


def why_active(path: str) -> str | None:
    """What kind of file this is, if a program on the host may run or obey it without being asked to."""
    *folders, name = parts = [part.rstrip(". ") or part for part in path.split("/")]
    if any(part.startswith(".") for part in parts):
        return "a hidden file"
    if is_credential_name(name):
        return "named like a credential"
    if any(part.startswith("-") for part in parts) or re.search(r"`|\$[({]", path):
        return "named like a command"
    if _UNPRINTABLE.search(path):
        return "named with characters that cannot be shown"
    if _CODE.fullmatch(name) or name.lower().endswith(_MACRO_SUFFIXES):
        return "a notebook" if name.lower().endswith(".ipynb") else "code"
    is_obeyed = _OBEYED.fullmatch(name) or _CONFIGURATION.fullmatch(name)
    return "configuration" if is_obeyed or any(map(_PROGRAM_FOLDERS.fullmatch, folders)) else None


def is_code(path: str, mode: int) -> bool:
    """Whether a cell that opens it may well run it. `mode` is a file's, or 0."""
    is_program = bool(mode & 0o111) and not has_passive_suffix(path)
    return is_program or _CODE.fullmatch(path.rpartition("/")[2]) is not None


def has_passive_suffix(path: str) -> bool:
    return _suffix(path) in _PASSIVE


def is_scratch(path: str) -> bool:
    """Programs keep these for themselves. They neither become artifacts nor hold others up."""
    return _SCRATCH.search(path) is not None


def is_log(path: str) -> bool:
    """Whether it is of use while it is still being written."""
    return _LOG.fullmatch(path) is not None


def is_hidden_metadata(name: str) -> bool:
    return _HIDDEN_METADATA.fullmatch(name) is not None and not is_credential_name(
        name[1:].removesuffix(".crc")
    )


def is_store_metadata(path: str, neighbours: Callable[[], Iterable[str]]) -> bool:
    """`neighbours` gives the names in its folder."""
    folder, _, name = path.rpartition("/")
    ordinary = "/".join(part for part in folder.split("/") if part != _MLFLOW_TRASH)
    if why_active(f"{ordinary}/any".lstrip("/")):
        return False
    if is_hidden_metadata(name) or not why_active(name):
        return True
    # At the top of a project, a program would find it by itself.
    return bool(folder) and (
        _METADATA.fullmatch(name) is not None
        or any(
            own.fullmatch(name) and any(map(beside.fullmatch, neighbours()))
            for own, beside in _MODEL_METADATA.items()
        )
    )


def why_unusable(path: str) -> str | None:
    """Why no artifact can have this path."""
    if re.search("[\ud800-\udfff]", path):
        return "its name is not UTF-8"
    if _UNPRINTABLE.search(path):
        return "its name has a line break or a control character"
    parts = path.split("/")
    if len(path.encode()) > _MAX_PATH or any(len(part.encode()) > 255 for part in parts):
        return "its name is too long"
    if any(part in ("", ".", "..") for part in parts):
        return "its path leads out of the workspace"
    return None


def why_not_passive(path: str, marks: list[str]) -> str | None:
    """None for a file that no program on the host should run or obey."""
    *folders, name = parts = path.split("/")
    if any(part.startswith(".") for part in parts):
        return "a hidden file"
    if any(part.startswith("-") for part in parts) or re.search(r"[<>`$\\]", path):
        return "its name could be taken for markup or a command"
    if is_credential_name(name):
        return "named like a credential"
    if _CONFIGURATION.fullmatch(name) or any(map(_PROGRAM_FOLDERS.fullmatch, folders)):
        return "configuration"
    if MACROS in marks or not has_passive_suffix(name):
        return "not plain data"
    return None


def marks_of(path: str, contents: str | Path) -> list[str]:
    """Warnings, from the name and the first 8 MiB."""
    name, suffix = path.rpartition("/")[2], _suffix(path)
    with open(contents, "rb", buffering=0) as file:
        start = file.read(min(os.fstat(file.fileno()).st_size, _SCANNED))
    marks = set()
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        start = start.decode("utf-16", "replace").encode()
    if is_credential_name(name) or (b"\0" not in start[:1024] and holds_secret(start)):
        marks.add(SECRET)
    if suffix in (".csv", ".tsv") and _FORMULA_CELL.search(start.removeprefix(b"\xef\xbb\xbf")):
        marks.add(FORMULAS)
    if suffix in _MACRO_SUFFIXES or (suffix == ".xls" and "_VBA_PROJECT".encode("utf-16-le") in start):
        marks.add(MACROS)
    if suffix in (".xlsx", ".xlsm", ".ods") and start.startswith(b"PK"):
        marks |= _workbook_marks(Path(contents))
    return sorted(marks)


def _workbook_marks(contents: Path) -> set[str]:
    import zipfile

    marks, room = set(), 4 * _SCANNED
    try:
        with open(contents, "rb") as file:
            # zipfile would read a directory of any size into memory.
            file.seek(max(0, contents.stat().st_size - (1 << 16) - 22))
            tail = file.read()
            end = tail[tail.rindex(b"PK\x05\x06") :]
            if (
                int.from_bytes(end[12:16], "little") > _MAX_ZIP_DIRECTORY
                or b"PK\x06\x07" in tail[-len(end) - 20 :]
            ):
                return {MACROS}
            book = zipfile.ZipFile(file)
            for member in book.infolist():
                name = member.filename.lower()
                if re.search(r"vbaproject|macrosheets/|activex/|^basic/", name):
                    marks.add(MACROS)
                elif room > 0 and re.search(r"worksheets/[^/]*\.xml$|^content\.xml$", name):
                    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        return {MACROS}
                    with book.open(member) as sheet:
                        data = sheet.read(min(room, _SCANNED))
                    room -= len(data)
                    if re.search(rb"[<:]f[ >]|table:formula=", data):
                        marks.add(FORMULAS)
    except Exception:
        # A workbook that cannot be examined is not vouched for.
        return {MACROS}
    return marks
