from . import theory as theory
from .confounding.scenarios import RandomField as RandomField
from .confounding.scenarios import Scenario as Scenario
from .confounding.true_gains import DiscAverage as DiscAverage
from .confounding.true_gains import FractionalGain as FractionalGain
from .confounding.true_gains import GaussianBlur as GaussianBlur
from .covariances.covariance import Anisotropy as Anisotropy
from .covariances.matern import Matern as Matern
from .covariances.wendland import Wendland as Wendland
from .domains.continuous import Plane as Plane
from .domains.continuous import Sphere as Sphere
from .errors import InputError as InputError
from .errors import KrigletWarning as KrigletWarning
from .fitting import fit as fit
from .fitting import load as load
from .prediction.scores import score as score
from .result import Fit as Fit
from .solvers.exact import Exact as Exact
from .solvers.tapered.taper import Tapered as Tapered
from .solvers.vecchia.solver import Vecchia as Vecchia

__version__: str
