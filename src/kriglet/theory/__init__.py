"""What happens as sites fill a fixed domain: to the GLS coefficient, and to kriging with a wrong covariance."""

from kriglet.theory.cameron_martin import cameron_martin_path
from kriglet.theory.eigenbasis import EigenbasisModel
from kriglet.theory.equivalent_measures import Equivalence, equivalence, equivalent_wendland, microergodic
from kriglet.theory.limits import Limit, infill_limit, perturbed_limit
from kriglet.theory.misspecification import MicroergodicEstimate, estimate_microergodic, prediction_error
from kriglet.theory.paciorek import Bias, paciorek_bias
from kriglet.theory.spectra import SteinCondition, spectral_density, stein_condition

__all__ = [
    "Bias",
    "EigenbasisModel",
    "Equivalence",
    "Limit",
    "MicroergodicEstimate",
    "SteinCondition",
    "cameron_martin_path",
    "equivalence",
    "equivalent_wendland",
    "estimate_microergodic",
    "infill_limit",
    "microergodic",
    "paciorek_bias",
    "perturbed_limit",
    "prediction_error",
    "spectral_density",
    "stein_condition",
]
