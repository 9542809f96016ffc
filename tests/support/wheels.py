"""Wheels that a test makes."""

import zipfile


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
