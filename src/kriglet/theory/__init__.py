"""What the GLS coefficient does as sites fill a fixed domain, after Bolin and Wallin (2024) and Paciorek (2010)."""

from kriglet.theory.cameron_martin import cameron_martin_path
from kriglet.theory.eigenbasis import EigenbasisModel
from kriglet.theory.limits import Limit, infill_limit, perturbed_limit
from kriglet.theory.paciorek import Bias, paciorek_bias

__all__ = [
    "Bias",
    "EigenbasisModel",
    "Limit",
    "cameron_martin_path",
    "infill_limit",
    "paciorek_bias",
    "perturbed_limit",
]
