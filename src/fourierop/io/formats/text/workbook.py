"""Excel workbooks. Each sheet that holds numbers is read as a file of its own would be."""

import warnings
from pathlib import Path

import pandas as pd

from fourierop.errors import InputError
from fourierop.extras import require_extra
from fourierop.io.formats.text import delimited, layouts
from fourierop.io.stored import STREAM_INSTEAD, Contents, Hints
from fourierop.memory import require_memory

SUFFIXES = (".xlsx", ".xlsm")
_BYTES_IN_MEMORY = 50  # for each byte of the compressed file, as every cell becomes an object


def load(path: Path, hints: Hints) -> Contents:
    require_extra("excel", f"Reading {path}", "openpyxl")
    require_memory(f"Reading {path}", _BYTES_IN_MEMORY * path.stat().st_size, STREAM_INSTEAD)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and extensions
        sheets = pd.read_excel(path, None, header=None, dtype=object, engine="openpyxl", keep_default_na=False)
    found = {}
    for name, cells in sheets.items():
        cells = cells.loc[:, (cells != "").any()].replace(r"[\r\n]+", " ", regex=True)
        try:
            table = delimited.read(path, cells.to_csv(header=False, index=False, lineterminator="\n"))
        except delimited.NoTable:
            continue
        table.format, table.sheet = "Excel", str(name) * (len(sheets) > 1)
        found[str(name)] = table
    if not found:
        raise InputError(f"No sheet of {path} holds a table of numbers. If its cells are formulas, save it in Excel.")
    files = {name: layouts.contents(t, hints, name if len(found) > 1 else path.stem) for name, t in found.items()}
    files = {name: file for name, file in files.items() if file.arrays or file.labels} or files
    if len(files) == 1:
        return files.popitem()[1]
    for name, file in files.items():
        alike = sum(other.arrays.keys() == file.arrays.keys() for other in files.values())
        if alike > 1 and file.named_axes and not file.labels and not file.sections:
            file.labels = [name]  # a sheet for each run
    sections = [each for file in files.values() for each in file.sections or [file]]
    return Contents("Excel", dict(sections[0].arrays), sections=sections)
