"""The first rows of a workbook or a Parquet file, which only a throwaway sandbox may parse."""

import sys
import threading
from functools import lru_cache
from pathlib import Path

from cellwall.model.errors import SandboxError
from cellwall.sandbox.workshop import Workshop
from cellwall.store.home import Home

_PATIENCE = 20
_LACKS_LIBRARY = 3
_READER = f"""
import csv, itertools, sys
path, library, rows, columns = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
try:
    if library == "openpyxl":
        import openpyxl
        sheet = openpyxl.load_workbook(open(path, "rb"), read_only=True).worksheets[0]
        found = sheet.iter_rows(max_row=rows, values_only=True)
    else:
        import pyarrow.parquet
        file = pyarrow.parquet.ParquetFile(path)
        names = file.schema_arrow.names[:columns]
        batches = itertools.islice(file.iter_batches(rows, columns=names), 1)
        found = [names, *(row.values() for batch in batches for row in batch.to_pylist())]
except ImportError:
    sys.exit({_LACKS_LIBRARY})
for row in found:
    csv.writer(sys.stdout).writerow("" if each is None else str(each)[:100] for each in list(row)[:columns])
"""
_one_at_a_time = threading.Lock()


class NoPreview(Exception):
    """The message is half a sentence."""


@lru_cache(256)
def as_csv(home: Home, contents: Path, library: str, rows: int, columns: int) -> str:
    """`contents` never changes. The text is as hostile as the file."""
    command = [sys.executable, "-I", "-c", _READER, str(contents), library, str(rows), str(columns)]
    try:
        with _one_at_a_time:
            shown = sys.prefix, sys.base_prefix, str(contents)
            outcome = Workshop(home).run(command, shown=shown, patience=_PATIENCE)
    except TimeoutError:
        raise NoPreview(f"reading it took over {_PATIENCE} s") from None
    except SandboxError:
        raise NoPreview("the sandbox that would read it did not start") from None
    if outcome.status:
        lacks = outcome.status == _LACKS_LIBRARY
        raise NoPreview(f"Jupyter's environment lacks {library}" if lacks else f"{library} cannot read it")
    return outcome.output[: 32 << 10].decode(errors="replace")
