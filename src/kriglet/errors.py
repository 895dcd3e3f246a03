"""What kriglet raises and warns with."""

from typing import Any, get_args


class InputError(ValueError):
    """The data, formula, options or file cannot be used; the message names the cause."""


class TooLarge(InputError):
    """A model needs more memory than its solver may take. A simpler one may fit."""


class KrigletWarning(UserWarning):
    """A result was computed, but probably not the one that was meant."""


def check_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a value that is not in the `Literal` type `choices`."""
    if not isinstance(value, str) or value not in get_args(choices):
        raise InputError(f"{name} must be {' or '.join(map(repr, get_args(choices)))}; got {value!r}.")
