"""What kriglet raises and warns with."""


class InputError(ValueError):
    """The data, formula, options or file cannot be used; the message names the cause."""


class TooLarge(InputError):
    """A model needs more memory than its solver may take. A simpler one may fit."""


class KrigletWarning(UserWarning):
    """A result was computed, but probably not the one that was meant."""
