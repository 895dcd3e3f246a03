"""The numbers and tables that a fit found."""

import math
from typing import Any

import pandas as pd

from kriglet.confounding.smoothing.terms import smoothers
from kriglet.covariances.conventions import matern_to
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.structure import covariance_of
from kriglet.io.gridded import in_form_of
from kriglet.io.naming import plain_index
from kriglet.io.tables.reading import Missing
from kriglet.prediction.fitted_model import parts_of
from kriglet.prediction.terms.contrasts import contrast_table, joint_estimate
from kriglet.prediction.terms.term_effects import TermEffect
from kriglet.report.ratios import ratios
from kriglet.result.held import Held, computing


class Estimates(Held):
    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each term. Quote `estimate`, `lower` and `upper`; the other columns show where they come from."""
        return self._analysis.coefficients.copy()

    @property
    def family(self) -> str:
        """As `kriglet.fit` names it."""
        return self._model.family.name if self._model.family else "gaussian"

    @property
    def link(self) -> str:
        """In a delta model, that of the amount."""
        return self._model.family.link.name if self._model.family else "identity"

    @property
    def ratios(self) -> pd.DataFrame:
        """Rate or odds ratios from the quoted coefficients, for `per` units more. Empty under a link without them."""
        return ratios(self._analysis)

    @property
    def coefficient_covariance(self) -> pd.DataFrame:
        """The covariance matrix of the `gls` column of `coefficients`."""
        root, names = joint_estimate(parts_of(self._analysis)).covariance_root, self._analysis.coefficients.index
        return pd.DataFrame(root @ root.T, names, names)

    @computing
    def contrast(self, *contrasts: Any) -> pd.DataFrame:
        """Linear combinations of the `gls` coefficients: `estimate`, `se`, `lower`, `upper`, `p` and `df` for each.

        Args:
            contrasts: Each is text such as ``"C(soil)[T.3] - C(soil)[T.2]"`` or ``"dist = 1"``, a mapping from
                coefficients to weights, or a weight for every coefficient. A list or matrix holds several.
        """
        return contrast_table(parts_of(self._analysis), self._analysis.coefficients, contrasts)

    @property
    def parameters(self) -> pd.DataFrame:
        """The covariance parameters with 95% intervals. A fixed one has no interval."""
        return self._analysis.parameters.copy()

    @property
    def tests(self) -> pd.DataFrame:
        """A joint F test for each factor, spline or other term of several columns.

        The rows of ``varying(x)`` and ``s(x)`` test whether the slope varies and whether the curve bends.
        """
        return self._analysis.tests.copy()

    @property
    def covariance(self) -> Covariance:
        """The fitted covariance, without the nugget. Call it on distances, or pass it to another fit."""
        self._refuse_parts("covariance", "`parameters` has those of both")
        return covariance_of(self._estimate.setting.values)

    def matern_for(self, package: str) -> dict[str, Any]:
        """The fitted Matérn and nugget under the names and conventions of a package, such as ``"spmodel"``."""
        return matern_to(package, self.covariance, self._analysis.field.nugget)

    @property
    def design(self) -> pd.DataFrame:
        """The value of each term, smoothed ones included, in the rows used."""
        observations = self._model.observations
        return pd.DataFrame(observations.design, observations.rows, list(observations.info.column_names), copy=True)

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood with its constants; for REML, as nlme defines it. Under a family, Laplace's."""
        return self._analysis.loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting coefficients and estimated parameters. Under REML, compare only equal terms."""
        return 2 * self._estimated - 2 * self.loglik

    @property
    def bic(self) -> float:
        """As `aic`, with the logarithm of the number of rows in place of 2. REML takes the coefficients off that."""
        spent = len(self._analysis.coefficients) * (self._model.specification.method == "reml")
        return math.log(self.n - spent) * self._estimated - 2 * self.loglik

    @property
    def _estimated(self) -> int:
        return len(self._analysis.coefficients) + len(joint_estimate(parts_of(self._analysis)).setting.free)

    @property
    def n(self) -> int:
        """The number of rows used."""
        return len(self._model.observations.response)

    @property
    def converged(self) -> bool:
        return all(each.estimate.converged for each in parts_of(self._analysis))

    @computing
    def effects(
        self, term: str | None = None, new: Any = None, *, missing: Missing = None, encoding: str | None = None
    ) -> Any:
        """One term's effect: `mean`, `se` and the 95% limits `lower` and `upper`.

        Args:
            term: As the formula has it. ``"(1 | plot)"`` gives each group's effect, ``"varying(x)"`` the slope with its
                constant included, and ``"s(x)"`` the curve, which averages zero over the data. It may be left out if
                the formula has only one such term. A delta model has ``"presence: s(x)"`` and ``"positive: s(x)"``.
            new: Rows with the group, the coordinates or the covariate. The default is the groups, the fitted rows, or
                100 even steps of the covariate.
            missing: As for `predict`.
            encoding: As for `predict`.
        """
        effect = TermEffect.of(self._reading(missing, encoding)._analysis, term)
        table = effect.table(new, smoothers(self._model.specification.domain))
        return table if new is None else in_form_of(new, table.set_axis(plain_index(table.index)))
