"""The autoregressions on a lattice (Whittle 1954; Besag 1974; Besag, York and Mollié 1991)."""

from dataclasses import dataclass, field
from typing import ClassVar

from kriglet.arguments import is_finite_number
from kriglet.arrays import Floats
from kriglet.covariances.covariance import Family
from kriglet.errors import InputError


@dataclass(frozen=True)
class Autoregression(Family):
    PARAMETERS = ("variance",)
    DEPENDENCE: ClassVar[str]
    """The dependence's name among a process's parameters, which tells the families apart."""

    variance: float | None = None
    dependence: float | None = None
    anisotropic: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.dependence
        if given is not None and not is_finite_number(given):
            raise InputError(f"dependence must be a number, or left out to be estimated; got {given!r}.")

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value not in (None, ()))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __call__(self, distance: object) -> Floats:
        raise InputError("An autoregression depends on the lattice's neighbours, and is no function of distance.")

    @property
    def own_parameters(self) -> dict[str, float | None]:
        return {"variance": self.variance, self.DEPENDENCE: self.dependence}


@dataclass(frozen=True, repr=False)
class CAR(Autoregression):
    """Given the others, an area has the mean `dependence` times the sum of its neighbours, and this `variance`.

    In the `intrinsic` model that mean is the neighbours' average, and the variance is divided by their number.
    It sums to zero on each connected piece, and an area without neighbours is independent with this `variance`.
    """

    DEPENDENCE = "car_dependence"

    intrinsic: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.intrinsic, bool) or (self.intrinsic and self.dependence is not None):
            raise InputError("intrinsic must be True or False, and the intrinsic CAR has no dependence to set.")

    @property
    def own_parameters(self) -> dict[str, float | None]:
        return {"variance": self.variance} if self.intrinsic else super().own_parameters


@dataclass(frozen=True, repr=False)
class SAR(Autoregression):
    """Each area is `dependence` times the average of its neighbours, plus independent noise of this `variance`."""

    DEPENDENCE = "sar_dependence"


def autoregression_of(parameters: dict[str, float | None]) -> Autoregression:
    for family in (CAR, SAR):
        if family.DEPENDENCE in parameters:
            return family(parameters["variance"], parameters[family.DEPENDENCE])
    return CAR(parameters["variance"], intrinsic=True)
