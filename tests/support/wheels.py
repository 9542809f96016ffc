"""Wheels and sources that a test makes."""

import io
import tarfile
import zipfile
from importlib import metadata

from packaging.requirements import Requirement

# A backend with no needs of its own. It makes `name`, after it has run `code` in the source's folder.
_BACKEND = """
import os, zipfile
NAME, VERSION, NEEDS, ASKS, CODE = {!r}
def get_requires_for_build_wheel(settings=None):
    return ASKS
def build_wheel(folder, settings=None, described=None, files=None):
    exec(CODE, found := {{}})
    record = f"{{NAME}}-{{VERSION}}.dist-info"
    head = f"Metadata-Version: 2.1\\nName: {{NAME}}\\nVersion: {{VERSION}}\\n"
    files = files or {{NAME + ".py": f"VERSION, FOUND = {{VERSION!r}}, {{found.get('found')!r}}"}}
    files[record + "/METADATA"] = head + "".join(f"Requires-Dist: {{each}}\\n" for each in NEEDS)
    files[record + "/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[record + "/RECORD"] = "".join(f"{{each}},,\\n" for each in (*files, record + "/RECORD"))
    with zipfile.ZipFile(os.path.join(folder, name := f"{{NAME}}-{{VERSION}}-py3-none-any.whl"), "w") as wheel:
        for each, content in files.items():
            wheel.writestr(each, content)
    return name
def build_editable(folder, settings=None, described=None):
    return build_wheel(folder, files={{NAME + ".pth": os.path.abspath("src")}})
"""


def source_files(name, version="1.0", needs=(), code="", requires=(), asks=(), more=""):
    """`requires` and `asks` are what its build needs. What `code` leaves in `found` is the module's FOUND."""
    system = f'[build-system]\nrequires = {list(requires)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {
        "pyproject.toml": system + more,
        "backend.py": _BACKEND.format((name, version, needs, list(asks), code)),
    }


def make_source(folder, name, version="1.0", files=None, **options):
    with tarfile.open(path := folder / f"{name}-{version}.tar.gz", "w:gz") as archive:
        for each, text in (files or source_files(name, version, **options)).items():
            (member := tarfile.TarInfo(f"{name}-{version}/{each}")).size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def repack(folder, name, without=("debugpy", "jedi")):
    """An installed package and those that it needs, as wheels. For speed, some of those are left empty."""
    found, name = metadata.distribution(name), name.lower().replace("-", "_")
    tag = next(each[5:] for each in found.read_text("WHEEL").splitlines()[::-1] if each.startswith("Tag: "))
    if (path := folder / f"{name}-{found.version}-{tag}.whl").exists():
        return
    if name in without:
        make_wheel(folder, name, found.version, {})
        return
    with zipfile.ZipFile(path, "w") as wheel:
        kept = [str(each) for each in found.files if not str(each).startswith("..") and each.suffix != ".pyc"]
        for each in kept:
            is_record = each.endswith(".dist-info/RECORD") and each.count("/") == 1
            wheel.writestr(
                each,
                "".join(f"{one},,\n" for one in kept) if is_record else found.locate_file(each).read_bytes(),
            )
    for each in map(Requirement, found.requires or ()):
        if not each.marker or each.marker.evaluate({"extra": ""}):
            repack(folder, each.name, without)


def make_wheel(folder, name, version="1.0", files=None, needs=(), scripts=None):
    record = f"{name}-{version}.dist-info"
    head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = ({f"{name}/__init__.py": f"VERSION = {version!r}"} if files is None else files) | {
        f"{record}/METADATA": head + "".join(f"Requires-Dist: {each}\n" for each in needs),
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if scripts:
        files[f"{record}/entry_points.txt"] = f"[console_scripts]\n{scripts}\n"
    files[f"{record}/RECORD"] = "".join(f"{each},,\n" for each in (*files, f"{record}/RECORD"))
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(
        path := folder / f"{name}-{version}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED
    ) as wheel:
        for each, content in files.items():
            wheel.writestr(each, content)
    return path
