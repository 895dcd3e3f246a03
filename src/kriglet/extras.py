"""Optional dependencies, and how to get them."""

from importlib.util import find_spec

from kriglet.errors import InputError


def require_extra(extra: str, *modules: str) -> None:
    """Call this before importing `modules`, which the named extra installs."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"This needs the {extra!r} extra, for {', '.join(missing)}. "
            f'In your clone of kriglet, run: pip install ".[{extra}]"'
        )
