"""COMSOL's spreadsheet exports. The words of their header follow the user's language, so only its values are read."""

import re
from itertools import takewhile
from pathlib import Path

from fourierop.errors import InputError
from fourierop.io.formats.text import delimited
from fourierop.io.formats.text.table import Table

_ENTRY = re.compile(r'%\s*[^\d:：,;\t|=]+[:：,;\t|]\s*"?(.*?)"?[\s,;|]*')
_LENGTH = re.compile(r"[fpnµμumcdkMG]?m|Å|in|ft|yd|mil?|µin|nmi")


def recognises(head: str) -> bool:
    return re.search(r'^"?%.*(COMSOL \d|\.mph\b)', head, re.MULTILINE) is not None


def read(path: Path) -> Table:
    with delimited.opened(path) as stream:
        lines = list(takewhile(lambda line: not re.match(r'[\s"]*[-+]?\.?\d', line), stream))
    values = [match[1] for line in lines if len(line) < 500 and (match := _ENTRY.fullmatch(line))]
    counts = [int(value) for value in values if value.isdecimal()]  # dimensions, nodes, [elements,] expressions
    if counts and not re.search(r"\S[\s,;|]+\S", lines[-1].strip("%\n ,;")) and lines[-1].strip():
        raise InputError(f"{path} is in COMSOL's Sectionwise or Grid format. Export it as Spreadsheet, or as VTU.")
    table = delimited.read(path)
    if table.header is None:
        raise InputError(f"The last comment line of {path} does not name its {table.frame.shape[1]} columns. Mend it.")
    if len(counts) > 1 and len(table.frame) < counts[1]:
        raise InputError(f"{path} has {len(table.frame)} of its {counts[1]} rows, so it is cut short. Export it again.")
    table.format, table.notes = "COMSOL", []
    table.coordinates = counts[0] if counts and counts[0] <= 3 else 0
    table.length_unit = next(filter(_LENGTH.fullmatch, reversed(values)), "")
    return table
