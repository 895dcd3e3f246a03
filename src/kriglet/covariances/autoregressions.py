"""The autoregressions on a lattice (Whittle 1954; Besag 1974; Besag, York and Mollié 1991)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from kriglet.arguments import is_finite_number
from kriglet.arrays import Floats
from kriglet.covariances.covariance import Family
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


def dependence_interval(kind: Kind, lattice: Any) -> Search:
    """The open interval in which a dependence gives a model on this lattice."""
    return kind.search(Scales(1.0, 1.0, 1.0, 1, nodes=lattice), {})


@dataclass(frozen=True)
class Autoregression(Family):
    variance: float | None = None
    dependence: float | None = None
    anisotropic: bool = field(default=False, init=False, repr=False)

    def _check(self, name: str, value: object) -> None:
        if name != "dependence":
            super()._check(name, value)
        elif value is not None and not is_finite_number(value):
            raise InputError(f"dependence must be a number, or left out to be estimated; got {value!r}.")

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value not in (None, ()))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __call__(self, distance: object) -> Floats:
        raise InputError("An autoregression depends on the lattice's neighbours, and is no function of distance.")


@dataclass(frozen=True, repr=False)
class CAR(Autoregression):
    """Given the others, an area has the mean `dependence` times the sum of its neighbours, and this `variance`.

    In the `intrinsic` model that mean is the neighbours' average, and the variance is divided by their number.
    It sums to zero on each connected piece, and an area without neighbours is independent with this `variance`.
    """

    TITLE = "CAR"
    KINDS: ClassVar = {"variance": VARIANCE, "dependence": CAR_DEPENDENCE}

    intrinsic: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.intrinsic, bool) or (self.intrinsic and self.dependence is not None):
            raise InputError("intrinsic must be True or False, and the intrinsic CAR has no dependence to set.")

    @property
    def own_parameters(self) -> dict[Kind, float | None]:
        return {VARIANCE: self.variance} if self.intrinsic else super().own_parameters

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
