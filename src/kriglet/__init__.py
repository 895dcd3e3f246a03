"""Spatial regression and kriging: coefficients that can be trusted, and maps with honest errors.

The public names are listed in `__init__.pyi`. Each loads on first use, so that `kriglet --help` need not wait.
"""

import lazy_loader

from kriglet.runtime.memory import spare_address_space as _spare_address_space
from kriglet.version import __version__ as __version__

_spare_address_space()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
