"""A table as every text format hands it on, and its cells as numbers."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fourierop.errors import InputError

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
THOUSANDS = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"  # or three decimals
MISSING = ("", "na", "NA", "n/a", "N/A", "#N/A", "null", "NULL", "none", "None", "nan", "NaN", "NAN", "-nan")
_COMPLEX = re.compile(rf"\(?(?:{NUMBER}(?=[-+]))?{NUMBER}[ij]\)?")


@dataclass
class Table:
    path: Path
    frame: pd.DataFrame  # columns are numbered from 0, and the index holds the lines' numbers, as editors count
    header: list[str] | None
    format: str = "CSV"
    notes: list[str] = field(default_factory=list)  # comments above the data, such as "# nu = 0.01"
    decimal: str = "."  # empty if the table does not show which mark is decimal
    coordinates: int = 0  # how many of the first columns hold positions, whatever their names
    length_unit: str = ""
    sheet: str = ""

    def __str__(self) -> str:
        return f"{self.path} (sheet {self.sheet!r})" if self.sheet else str(self.path)

    @property
    def lines(self) -> np.ndarray:
        return self.frame.index.to_numpy()

    def numbers(self, column: int) -> np.ndarray:
        """A column's values, with NaN for empty cells. The error's message continues "... holds"."""
        cells = self.frame[column]
        if cells.dtype.kind in "fiubc":
            return cells.to_numpy(np.complex128 if cells.dtype.kind == "c" else np.float64)
        # What pandas left as text: other spellings of numbers, or a fault to point out.
        codes, distinct = pd.factorize(cells)
        texts = [str(cell).strip() for cell in distinct]
        doubtful = self._doubtful(texts)
        values = []
        for code, text in enumerate(texts):
            if (value := number(text)) is None or text in doubtful:
                cell = f"{text!r} on line {cells.index[np.argmax(codes == code)]}"
                if text in doubtful or re.fullmatch(r"[-+−]?\d+([.,' \xa0\u202f]\d{3})+([.,]\d+)?", text):
                    raise InputError(
                        f"{cell}, which may have a thousands separator: write numbers without one, and with a "
                        "decimal point throughout"
                    )
                raise InputError(f"{cell}, which is not a number")
            values.append(value)
        return np.array([*values, np.nan])[codes]

    def block(self, columns: list[int]) -> np.ndarray:
        """Several columns as (row, column)."""
        if len(columns) == 1:
            return self.numbers(columns[0])[:, None]
        first = columns[0]
        part = self.frame.iloc[
            :, slice(first, columns[-1] + 1) if columns == [*range(first, first + len(columns))] else columns
        ]
        if all(dtype.kind in "fiu" for dtype in set(part.dtypes)):
            return part.to_numpy(np.float64)
        return np.stack([self.numbers(column) for column in columns], axis=1)

    def _doubtful(self, texts: list[str]) -> set[str]:
        """Numbers such as 2,050 and 2.050 whose mark is not known to be the decimal one."""
        found = {
            text for text in texts if re.fullmatch(THOUSANDS, text) and not (self.decimal and self.decimal in text)
        }
        if not self.decimal and found and not any("," in text for text in found):
            # Thousands would come with whole numbers, and without other decimals.
            whole = [text.lstrip("+-−").isdecimal() for text in texts if text not in found]
            return found if whole and all(whole) else set()
        return found


def number(text: str) -> complex | None:
    if text in MISSING:
        return np.nan
    text = text.lower().replace("−", "-").replace(",", ".").replace("d", "e")  # "d" is Fortran's exponent
    try:
        if _COMPLEX.fullmatch(text):
            return complex(text.replace("i", "j"))
        return None if "_" in text else float(text)
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, even if it is spelled in a way that will be refused."""
    text = cell.strip()
    return text.lower() == "nan" or (
        text not in MISSING
        and (number(text) is not None or re.fullmatch(r"[-+−]?\d[\d.,]*[-%]?|\(\d[\d.,]+\)", text) is not None)
    )
