"""What a file holds, in terms that are the same for every format."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from fourierop.data.fields import chunks
from fourierop.grid import Grid
from fourierop.io.flags import Axes, spatial
from fourierop.memory import require_memory
from fourierop.mesh.mesh import Mesh

T = TypeVar("T")
STREAM_INSTEAD = "Use fewer samples, or save it as HDF5 or .npy with the samples on the first axis, which streams."


@dataclass(frozen=True)
class Stored:
    """One array of a file, with the shape that the file's author saw.

    `open()` is a context that gives something to index with one forward slice an axis. No file stays open between
    reads, so thousands of files can be streamed.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[], AbstractContextManager[Any]]
    axes: Axes | None = None  # where the file declares them
    outermost: int | None = None  # the axis along which parts are cheap to read; None if only the whole can be read

    @classmethod
    def of(cls, values: Any, axes: Axes | None = None) -> Self:
        """An array that is already in memory."""
        array = np.asarray(values)
        return cls(array.shape, array.dtype, partial(nullcontext, array), axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> int:
        """Without axes of length 1, which MATLAB adds."""
        return sum(n > 1 for n in self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """This array with a function applied to the values as they are read."""
        opened = partial(_derived, self, lambda array, index: function(np.asarray(array[index])))
        return replace(self, dtype=function(np.zeros(1, self.dtype)).dtype, open=opened)

    def transposed(self) -> Self:
        """What the author of a Fortran-ordered array saw."""
        opened = partial(_derived, self, lambda array, index: np.asarray(array[index[::-1]]).T)
        return replace(self, shape=self.shape[::-1], open=opened, outermost=len(self.shape) - 1)

    def blocks(self) -> Iterator[np.ndarray]:
        """All its values, in pieces of bounded size where the layout allows."""
        if self.outermost is None or not self.shape:
            yield self.load()
            return
        index, length = [slice(None)] * len(self.shape), self.shape[self.outermost]
        with self.open() as array:
            for run in chunks(np.arange(length), self.size // length):
                index[self.outermost] = slice(int(run[0]), int(run[-1]) + 1)
                yield np.asarray(array[tuple(index)])

    def load(self) -> np.ndarray:
        require_memory(f"An array of shape {self.shape}", self.nbytes, STREAM_INSTEAD)
        with self.open() as array:
            return np.asarray(array[(slice(None),) * len(self.shape)])


@dataclass
class _Derived:
    array: Any
    get: Callable[[Any, tuple[slice, ...]], np.ndarray]

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return self.get(self.array, index)


@contextmanager
def _derived(stored: Stored, get: Callable[[Any, tuple[slice, ...]], np.ndarray]) -> Iterator[_Derived]:
    with stored.open() as array:
        yield _Derived(array, get)


@dataclass(frozen=True)
class Hints:
    """What the user or a model says about tables."""

    space: Sequence[str] = ()  # the columns that hold coordinates
    columns: Sequence[str] = ()  # for a table without a header
    params: Collection[str] = ()  # these are no coordinates, whatever they are called
    renames: Mapping[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class Contents:
    """A file's numeric arrays by name, and what it says about them."""

    format: str
    arrays: dict[str, Stored] = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)  # other entries, each with what it holds instead
    unlisted: dict[str, Stored] = field(default_factory=dict)  # parts or other forms of arrays, read only if named
    declared: dict[str, Any] = field(default_factory=dict)  # defaults for the arguments of `read`
    named_axes: bool = False  # the arrays' axes are the author's own names, not those of a known layout
    doubtful: set[str] = field(default_factory=set)  # of those, the ones that may count samples as well as points
    coordinates: dict[str, str] = field(default_factory=dict)  # axis -> array, where their names differ
    grid: Grid | None = None  # only in files from `write`
    bare: bool = False  # its one array has no name but the file's
    labels: list[str] | None = None  # of the runs within it, if it names them
    units: dict[str, str] = field(default_factory=dict)  # by array (coordinates too), and for "time"
    texts: dict[str, list[str]] = field(default_factory=dict)  # columns of text, such as `run` or `file`
    forms: dict[str, list[Stored]] = field(default_factory=dict)  # of a column that repeats, from least axes to all
    question: str = ""  # to ask before its rows or columns are taken for points
    given_columns: bool = False  # it has no header, and took the user's names
    mesh: Mesh | None = None  # its arrays then have the axis "point" or "cell"
    sections: list["Contents"] = field(default_factory=list)  # stand in for it, if it holds runs on several grids
    path: str = ""
    captured: dict[str, str] = field(default_factory=dict)  # from its path, by a pattern's braces
    points: np.ndarray | None = None  # (sample or 1, point, dimension), once its arrays are known to lie at such

    @property
    def own(self) -> bool:
        """Whether `write` made it."""
        return "version" in self.declared

    def rename(self, names: dict[str, str]) -> None:
        """A renamed array replaces one of that name."""
        self.list_arrays(names)
        for old, new in names.items():
            if old in self.arrays and new not in names:
                self.forms.pop(new, None)
                self.units.pop(new, None)
                self.unusable.pop(new, None)

        def renamed(entries: dict[str, T]) -> dict[str, T]:
            kept = {name: each for name, each in entries.items() if name not in names}
            return kept | {names[name]: each for name, each in entries.items() if name in names}

        self.arrays, self.units, self.texts = renamed(self.arrays), renamed(self.units), renamed(self.texts)
        self.unusable, self.forms = renamed(self.unusable), renamed(self.forms)
        self.coordinates = {axis: names.get(name, name) for axis, name in self.coordinates.items()}
        self.coordinates |= {
            old: new for old, new in names.items() if new in self.arrays and self.arrays[new].axes == (old,)
        }
        for role in ("inputs", "outputs", "trajectory", "params"):
            if role in self.declared:
                self.declared[role] = [names.get(name, name) for name in self.declared[role]]

    def list_arrays(self, names: Collection[str]) -> None:
        """Unlisted arrays of these names are from now on converted, gathered and renamed as the others are."""
        self.arrays |= {name: self.unlisted.pop(name) for name in names if name in self.unlisted}

    def widen(self, name: str, space: bool, time: bool) -> None:
        """Give a column that only repeats along them its axes of space or of time, where it has such."""
        if name in self.forms:
            arrays = self.arrays if name in self.arrays else self.unlisted
            axes = {*(self.forms[name][-1].axes or ())}
            needed = {
                *(arrays[name].axes or ()),
                *(spatial([*axes]) if space else ()),
                *(axes & {"time"} if time else ()),
            }
            arrays[name] = next(form for form in self.forms[name] if needed <= {*(form.axes or ())})

    def add(self, name: str, stored: Stored) -> None:
        if stored.dtype.hasobject:
            self.unusable[name] = "Python objects, which need pickle and are never loaded: save a plain numeric array"
        elif stored.dtype.kind not in "fiubc":
            self.unusable[name] = f"{stored.dtype} values, not numbers"
        elif not stored.size:
            self.unusable[name] = f"no values (its shape is {stored.shape})"
        else:
            self.arrays[name] = stored

    def find(self, name: str) -> Stored | None:
        """The array of this name. A group's name may be left out, or added, where that leaves no doubt."""
        if name in self.arrays:
            return self.arrays[name]
        if name in self.unlisted:
            return self.unlisted[name]
        for arrays in (self.arrays, self.unlisted):
            if close := [key for key in arrays if key.endswith(f"/{name}") or name.endswith(f"/{key}")]:
                return arrays[close[0]] if len(close) == 1 else None
        return None
