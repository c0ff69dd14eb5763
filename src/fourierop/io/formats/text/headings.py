"""What a column's heading says: a name, a unit, a time or parameters, a component or a point."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fourierop.io.formats import dimensions
from fourierop.io.formats.text.table import NUMBER

# Brackets hold a unit unless they hold an index, as u[3], u(3,4) and Velocity[i] do. COMSOL's "u (1)" has a space.
_UNIT = re.compile(r"(.*?)(?:\s*\[(?![\d, ]+\]|[ijk]\])([^\[\]]*)\]|\s+\((.*)\)|\((?![\d, .]+\))([^()]*)\))")
_FUNCTIONS = ("abs", "real", "imag", "arg", "conj", "sqrt", "log", "log10", "exp", "mag", "grad", "d", "Re", "Im")
# u_3, u3, u[3], u(3,4), u_3_4, u_0.25 and u_1e-05: a field's name, then the point's indices or coordinates.
_INDEX = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_SPREAD = re.compile(rf"(.*?)[_ .\[(@=:]*({_INDEX}(?:(?:_|, ?|\]\[){_INDEX})*)[\])]?")
_FEWEST_POINTS = 4  # fewer numbered columns, such as p1 and p2, stay separate
_COMPONENTS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<field>\w+)[.-](?P=field)(?P<part>\d\d?)",  # Abaqus: U.U1, S-S12
        r"(?P<field>.+?)(?P<part>(?<=[A-Z])[123]{2})",  # S11
        r"(?P<field>.+?)[:_ \[](?P<part>\d\d?|[xyzXYZ]{1,2}|[ijk](?=\]))\]?",  # U:0, S_3, U_x, S_xy, Velocity[i]
        r"(?P<part>[xyz])-(?P<field>.+)",  # Fluent: x-velocity
    )
]
_POSITIONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:points|coordinates|cellcenters)[:_ ]([012xyz])",
        r"([xyz])(?:[-_ ]?(?:coordinate|coord|location|position))?",
        r"(?:coordinate|coord|position|centroid)[-_ \[]?([xyz])\]?",
        r"coord[.-]coor([123])",
    )
]
_NODE = re.compile(r"(node|cell|element|point)[ _]?(number|label|id)?|int ?pt", re.IGNORECASE)


class Heading(NamedTuple):
    name: str
    unit: str = ""
    settings: tuple[tuple[str, float, str], ...] = ()  # name, value and unit of each in "@ t=0.5, k=2 W"


def parsed(header: Sequence[str]) -> list[Heading]:
    """Headings that differ only in their brackets keep those in their names."""
    headings = [_heading(text.strip()) for text in header]
    counts = Counter((each.name, each.settings) for each in set(headings))
    return [
        each if counts[each.name, each.settings] == 1 else Heading(text.strip())
        for each, text in zip(headings, header, strict=True)
    ]


def _heading(text: str) -> Heading:
    if text.isidentifier():
        return Heading(text)
    name, _, rest = text.replace("（", "(").replace("）", ")").partition("@")
    found = re.findall(rf"([^\s,;:=]+)\s*=\s*({NUMBER})(?![\d.]|[-+]\d)\s*([^,;]*)", rest)
    settings = tuple((key, float(value), unit.strip(" []")) for key, value, unit in found)
    name = name.strip() if settings or not rest else text
    if name.endswith((")", "]")) and (match := _UNIT.fullmatch(name)) and not (match[4] and match[1] in _FUNCTIONS):
        unit = (match[2] or match[3] or match[4] or "").strip()
        return Heading(match[1], "" if unit == "-" else unit, settings)
    return Heading(name, "", settings)


def axis_of(name: str, space: Sequence[str]) -> str | None:
    """The axis that a column holds: "sample", "time" or a spatial one."""
    if name in space and name != "point":
        return name
    for pattern, digits in zip(_POSITIONS, ("012", "", "", "123"), strict=True):
        if match := pattern.fullmatch(name):
            return "xyz"[digits.index(match[1])] if match[1].isdecimal() else match[1].lower()
    role = name.lower() if name.lower() in dimensions.SPATIAL else dimensions.role(name)
    return None if role == "channel" else role


def is_node_number(name: str) -> bool:
    return _NODE.fullmatch(name) is not None


def is_numbered(name: str) -> bool:
    return re.fullmatch(r".+[_ \[]\d+\]?", name) is not None


def counts(points: Iterable[tuple[float, ...]]) -> bool:
    """Whether these numbers could be those of components: 0, 1, 2, ... or 11, 22, 12."""
    return all(len(point) == 1 and point[0].is_integer() and 0 <= point[0] <= 33 for point in points)


def program(names: Sequence[str]) -> str:
    """The one whose coordinates' names these include."""
    if any(re.fullmatch(r"(?:Points|Coordinates)[:_]0", name) for name in names):
        return "ParaView"
    return "Fluent" if "x-coordinate" in names and {"nodenumber", "cellnumber"} & {*names} else "CSV"


def spread_fields(names: Iterable[str]) -> dict[str, dict[str, tuple[float, ...]]]:
    """For each field that is spread over columns, the point that each column holds."""
    groups: dict[str, dict[str, tuple[float, ...]]] = {}
    for name in names:
        if match := _SPREAD.fullmatch(name):
            groups.setdefault(match[1], {})[name] = tuple(map(float, re.findall(_INDEX, match[2])))
    return {field: points for field, points in groups.items() if len(points) >= _FEWEST_POINTS}


def vectors(names: Iterable[str]) -> dict[str, list[str]]:
    """Each vector's or tensor's columns, in an order that does not depend on the file's."""
    groups: dict[str, dict[str, str]] = {}
    for name in names:
        if match := next(filter(None, (pattern.fullmatch(name) for pattern in _COMPONENTS)), None):
            groups.setdefault(match["field"], {})[name] = match["part"].lower()

    def ordered(parts: dict[str, str]) -> list[str]:
        symmetric = len(parts) < 9  # these list the diagonal first
        return sorted(parts, key=lambda name: (len(parts[name]), symmetric and len(set(parts[name])), parts[name]))

    return {field: ordered(parts) for field, parts in groups.items() if 1 < len(parts) <= 9}


def noted(comments: Iterable[str], decimal: str) -> Iterable[tuple[str, float | str, str]]:
    """Name, value and unit of each "nu = 0.01 m^2/s". A value that is no plain number or fraction stays text."""
    for comment in comments:
        pieces = re.split(r"\b([A-Za-z_]\w*)\s*=\s*", comment)
        for name, text in zip(pieces[1::2], pieces[2::2], strict=True):
            text = text.replace("−", "-").rstrip(' \t\n,;|"')
            plain = re.sub(r"(?<=\d)[dD](?=[-+]?\d)", "e", text.replace(decimal or ".", ".", 1))
            if not (match := re.match(rf"({NUMBER})(?:\s*/\s*(?!0+\b(?!\.))({NUMBER}))?", plain)):
                continue
            rest = plain[match.end() :]
            if re.match(r"\w|[.,:-]\d|\s*(?:[*/^×·%]|[-+x]\s*\d|(?:pi|π|[eE])\b|[eE][-+]?\d|(?!1/)\d)", rest):
                yield name, text, ""
            else:
                unit = rest.strip(" []") if re.fullmatch(r"\s*\[.*\]| +[^\s(]\S*", rest) else ""
                yield name, float(match[1]) / float(match[2] or 1), unit
