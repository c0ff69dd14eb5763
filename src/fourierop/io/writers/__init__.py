"""One module for each family of formats. Each has `files(runs, path) -> Files`, and is imported only when needed."""

import re
from collections.abc import Callable
from pathlib import Path

Files = list[tuple[Path, Callable[[Path], None]]]  # each path, and what writes its content to a scratch file


def safe_name(text: str) -> str:
    """`text` as one part of a path that any system takes, and that neither hides nor leaves its folder."""
    name = re.sub(r"[^\w.+=, -]|^[. ]|[. ]$", "_", text).encode()[:160].decode(errors="ignore") or "_"
    return f"_{name}" if re.match(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", name, re.IGNORECASE) else name
