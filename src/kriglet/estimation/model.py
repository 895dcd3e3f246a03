"""A model's specification, and the model once it is set up for some observations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.matern import Matern
from kriglet.data.observations import Observations
from kriglet.domains.continuous import Domain, Embedding
from kriglet.errors import InputError
from kriglet.estimation.gls import Estimate, estimate
from kriglet.estimation.likelihood import Method, Regression
from kriglet.solvers.seam import Solver
from kriglet.solvers.system import System


@dataclass(frozen=True)
class Specification:
    """What was asked for. A parameter that is None is estimated; a solver that is None is chosen by size."""

    domain: Domain
    covariance: Matern
    nugget: float | None
    solver: Solver | None
    method: Method

    @property
    def parameters(self) -> dict[str, float | None]:
        return {**self.covariance.parameters, "nugget": self.nugget}


@dataclass(frozen=True, eq=False)
class Model:
    specification: Specification
    observations: Observations

    def __reduce__(self) -> tuple:
        return Model, (self.specification, self.observations)  # the rest is rebuilt when needed

    @cached_property
    def embedding(self) -> Embedding:
        return self.specification.domain.embedding(self.observations.coordinates, self.observations.recipe.coords)

    @cached_property
    def points(self) -> Floats:
        return self.embedding(self.observations.coordinates)

    @cached_property
    def system(self) -> System:
        rows = self.observations
        return System.set_up(self.specification.solver, self.points, rows.replicate, rows.error_variance, rows.response)

    @cached_property
    def regression(self) -> Regression:
        return Regression.of(self.observations.design, self.observations.response)

    def estimate(self) -> Estimate:
        return estimate(self.system, self.regression, self.specification.parameters, self.specification.method)

    def check_sites(self) -> None:
        """Refuse sites on which the covariance cannot be estimated."""
        observations, system = self.observations, self.system
        if not system.spacing:
            where = " in each replicate" if observations.recipe.replicate and system.extent else ""
            raise InputError(
                f"All sites are equal{where}, so there is no distance to learn from. Check the coordinates."
            )
        free = [name for name, value in self.specification.parameters.items() if value is None]
        rows, terms = observations.design.shape
        if rows < terms + len(free):
            raise InputError(f"{rows} rows are too few to estimate {terms} coefficients and the {', '.join(free)}.")
        for group in system.groups if self.specification.nugget == 0 else ():
            exact = group.rows[observations.error_variance[group.rows[:, 0]] == 0, 0]
            repeated = ~np.diff(self.points[exact], axis=0).any(axis=1)
            if repeated.any():
                same = (self.points[exact] == self.points[exact[repeated.argmax()]]).all(axis=1)
                raise InputError(
                    f"With the nugget fixed at 0, a site can be measured only once, but "
                    f"{observations.describe_rows(np.sort(exact[same]))} are at the same site. "
                    "Let the nugget be estimated, or name the column that tells replicates apart."
                )
