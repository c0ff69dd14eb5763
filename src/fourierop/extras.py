"""Optional packages, which are loaded only when they are used."""

from importlib.util import find_spec

from fourierop.errors import InputError


def require_extra(extra: str, purpose: str, *packages: str) -> None:
    """Refuse, with the command that installs the extra, unless all these packages are there."""
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}. In fourierop's folder, run: pip install '.[{extra}]' "
            "(or '.[all]', for every extra)."
        )
