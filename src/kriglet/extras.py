"""Optional dependencies, and how to get them."""

from importlib import metadata
from importlib.util import find_spec

from kriglet.errors import InputError


def require_extra(extra: str, *modules: str) -> None:
    """Call this before importing `modules`, which the named extra installs."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"This needs the {extra!r} extra, for {', '.join(missing)}. "
            f'In your clone of kriglet, run: pip install ".[{extra}]"{_without_a_clone(extra)}'
        )


def _without_a_clone(extra: str) -> str:
    """After an install from a wheel or an address, only the packages' own names are sure to work."""
    try:
        listed = [each.partition(";") for each in metadata.requires("kriglet") or ()]
    except metadata.PackageNotFoundError:
        return ""
    wanted = [f'"{name.strip()}"' for name, _, marker in listed if marker.strip(" '\"").endswith(extra)]
    return f"\nWithout a clone: pip install {' '.join(wanted)}" if wanted else ""
