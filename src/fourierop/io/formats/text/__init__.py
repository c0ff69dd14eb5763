"""Tables, in text files and workbooks.

`delimited` and `workbook` find the table, `headings` and `columns` say what each column is, and `layouts`
and `points` make arrays of them, with `rows` saying where each row belongs.
`abaqus`, `openfoam` and `tecplot` read those programs' own formats.
"""

from pathlib import Path

from fourierop.io.formats.text import abaqus, comsol, delimited, layouts, openfoam, tecplot, workbook
from fourierop.io.stored import STREAM_INSTEAD, Contents, Hints
from fourierop.memory import require_memory

_BYTES_IN_MEMORY = 10  # for each byte of the file, with short cells in no order; 2 is usual


def load(path: Path, hints: Hints) -> Contents:
    if path.suffix.lower() in workbook.SUFFIXES:
        return workbook.load(path, hints)
    require_memory(f"Reading {path}", _BYTES_IN_MEMORY * path.stat().st_size, STREAM_INSTEAD)
    with delimited.opened(path) as stream:
        head = stream.read(16384)
    if abaqus.recognises(head, path):
        return abaqus.load(path)
    if tecplot.recognises(head, path):
        return tecplot.load(path, hints.renames)
    if openfoam.recognises(head, path) and not (hints.columns and path.suffix.lower() == ".xy"):
        return openfoam.load(path)
    return layouts.contents(comsol.read(path) if comsol.recognises(head) else delimited.read(path), hints)
