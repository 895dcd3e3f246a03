"""The autoregressions on a lattice (Whittle 1954; Besag 1974; Besag, York and Mollié 1991; Riebler et al. 2016)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from kriglet.arguments import is_finite_number
from kriglet.arrays import Floats
from kriglet.covariances.covariance import Family, check_parameter
from kriglet.covariances.parameters import VARIANCE, Kind
from kriglet.covariances.search import IntervalSearch, Scales, Search
from kriglet.errors import InputError

_FIRST_DEPENDENCE = 0.7  # of the greatest that gives a model


def car_interval(lattice: Any) -> IntervalSearch:
    """A CAR's precision is positive definite between the reciprocals of the adjacency's extreme eigenvalues."""
    least, greatest = lattice.adjacency.matrix.extremes
    return IntervalSearch(1 / least, 1 / greatest, 2.0)


CAR_DEPENDENCE = Kind(
    "car_dependence",
    lambda scales, _: car_interval(scales.nodes),
    lambda scales, *_: _FIRST_DEPENDENCE * car_interval(scales.nodes).upper,
    name="dependence",
)
SAR_DEPENDENCE = Kind(
    "sar_dependence", lambda *_: IntervalSearch(-1.0, 1.0, 2.0), lambda *_: _FIRST_DEPENDENCE, name="dependence"
)
MIXING = Kind(
    "mixing",
    lambda *_: IntervalSearch(0.0, 1.0, 2.0),
    lambda *_: 0.5,
    at_bounds={"lower": "neighbours are no more alike than other areas", "upper": "areas have no effects of their own"},
)
LEVEL_VARIANCE = Kind(
    "level_variance",
    VARIANCE.search,
    VARIANCE.start,
    is_variance=True,
    at_bounds={"lower": "the levels of the lattice's pieces differ no more than by chance"},
)


def dependence_interval(kind: Kind, lattice: Any) -> Search:
    """The open interval in which a dependence, or a mixing, gives a model on this lattice."""
    return kind.search(Scales(1.0, 1.0, 1.0, 1, nodes=lattice), {})


@dataclass(frozen=True)
class Autoregression(Family):
    variance: float | None = None
    anisotropic: bool = field(default=False, init=False, repr=False)

    def _check(self, name: str, value: Any) -> None:
        if name == "dependence":
            if value is not None and not is_finite_number(value):
                raise InputError(f"dependence must be a number, or left out to be estimated; got {value!r}.")
        elif name == "mixing":
            if value is not None and not (is_finite_number(value) and 0 <= float(value) <= 1):
                raise InputError(f"mixing must be a number from 0 to 1, or left out to be estimated; got {value!r}.")
        else:
            check_parameter(name, value, zero_allowed=name == "level_variance")

    @property
    def own_parameters(self) -> dict[Kind, float | None]:
        """Pieces that have no levels of their own have no parameter for them."""
        given = super().own_parameters
        return {kind: value for kind, value in given.items() if kind is not LEVEL_VARIANCE or value != 0}

    @classmethod
    def with_parameters(cls, parameters: Mapping[Kind, float | None], **options: Any) -> Self:
        return super().with_parameters({LEVEL_VARIANCE: 0.0, **parameters}, **options)

    def __repr__(self) -> str:
        given = {str(kind): value for kind, value in self.own_parameters.items()}
        given |= {name: value for name, value in vars(self).items() if name not in self.KINDS and value}
        shown = (f"{name}={value!r}" for name, value in given.items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __call__(self, distance: object) -> Floats:
        raise InputError("An autoregression depends on the lattice's neighbours, and is no function of distance.")


@dataclass(frozen=True, repr=False)
class CAR(Autoregression):
    """Given the others, an area has the mean `dependence` times the sum of its neighbours, and this `variance`.

    In the `intrinsic` model that mean is the neighbours' average, and the variance is divided by their number.
    An area without neighbours is independent with this `variance`. Where there are several connected pieces, or
    replicates, each has a level of its own with the `level_variance`. With 0, the field sums to zero on each.
    """

    TITLE = "CAR"
    KINDS: ClassVar = {"variance": VARIANCE, "dependence": CAR_DEPENDENCE, "level_variance": LEVEL_VARIANCE}

    dependence: float | None = None
    intrinsic: bool = False
    level_variance: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.intrinsic, bool) or (self.intrinsic and self.dependence is not None):
            raise InputError("intrinsic must be True or False, and the intrinsic CAR has no dependence to set.")
        if not self.intrinsic:
            if self.level_variance:
                raise InputError("level_variance belongs to the intrinsic CAR. The proper one has free levels.")
            object.__setattr__(self, "level_variance", 0.0)

    @property
    def own_parameters(self) -> dict[Kind, float | None]:
        given = super().own_parameters
        return {kind: value for kind, value in given.items() if not (self.intrinsic and kind is CAR_DEPENDENCE)}

    @classmethod
    def with_parameters(cls, parameters: Mapping[Kind, float | None], **options: Any) -> Self:
        return super().with_parameters(parameters, intrinsic=CAR_DEPENDENCE not in parameters, **options)

    @classmethod
    def title_of(cls, kinds: Collection[Kind]) -> str:
        return cls.TITLE if CAR_DEPENDENCE in kinds else "intrinsic CAR"


@dataclass(frozen=True, repr=False)
class SAR(Autoregression):
    """Each area is `dependence` times the average of its neighbours, plus independent noise of this `variance`."""

    TITLE = "SAR"
    KINDS: ClassVar = {"variance": VARIANCE, "dependence": SAR_DEPENDENCE}

    dependence: float | None = None


@dataclass(frozen=True, repr=False)
class BYM2(Autoregression):
    """An intrinsic CAR plus an independent effect for each area. The CAR has the share `mixing` of the `variance`.

    On each connected piece the CAR is scaled so that its areas' variances have the geometric mean 1, and an area
    without neighbours is independent (Freni-Sterrantino, Ventrucci and Rue 2018). `level_variance` is as for `CAR`.
    """

    TITLE = "BYM2"
    KINDS: ClassVar = {"variance": VARIANCE, "mixing": MIXING, "level_variance": LEVEL_VARIANCE}

    mixing: float | None = None
    level_variance: float | None = field(default=None, kw_only=True)
