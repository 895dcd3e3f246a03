"""The result of a fit, and the ways to show and keep it."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from kriglet.errors import InputError
from kriglet.io.inputs import protecting
from kriglet.io.tables.reading import Missing
from kriglet.plots.kinds import plot
from kriglet.plots.view import View, with_units
from kriglet.report.families import summary_text
from kriglet.report.page import notebook_html, write_report
from kriglet.result.checks import Checks
from kriglet.result.estimates import Estimates
from kriglet.result.held import computing
from kriglet.result.predictions import Predictions
from kriglet.result.surveys import Surveys
from kriglet.storage.saved_model import write_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Fit(Estimates, Predictions, Surveys, Checks):
    """A fitted model, from `kriglet.fit` or `kriglet.load`. Print it for the summary."""

    @computing
    def plot(self, kind: str = "overview", ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the main pictures in one figure, or one kind of picture.

        Args:
            kind: The maps ``"data"``, ``"residuals"``, ``"prediction"``, ``"error"`` and ``"exceedance"``;
                ``"variogram"``; ``"cross_validation"`` and its errors' ``"quantiles"``; or, with a panel for each term,
                ``"terms"``, ``"effects"``, ``"slope_by_scale"``, ``"infill_path"`` and ``"compare"``.
            ax: The matplotlib axes for a single panel; by default a new figure is made.
            options: Those of `report`, but ``scale`` is the model's by default;
                ``term``, to draw only that one, or
                the ``"error"`` of a varying slope; ``at``, the slices of a volume to map, as in ``{"z": [-10, -30]}``;
                and the arguments of the method whose table is drawn.
        """
        fit = self._reading(options.pop("missing", None), options.pop("encoding", None))
        return plot(fit._analysis, kind, ax, **options)

    @computing
    def report(
        self,
        path: str | os.PathLike[str],
        new: Any = None,
        *,
        title: str | None = None,
        units: str | Mapping[str, str] | None = None,
        scale: Literal["model", "original"] | None = None,
        threshold: float | None = None,
        over: Any = None,
        missing: Missing = None,
        encoding: str | None = None,
    ) -> None:
        """Write one self-contained HTML page: findings, tables, maps, checks and methods, but no rows of data.

        Args:
            path: The page. An earlier file is replaced only on success.
            new: Sites with covariates, as for `predict`, for the maps of prediction and error.
            title: The heading.
            units: That of the response, or those of columns, as in ``{"zinc": "mg/kg", "x": "m"}``.
            scale: That of the maps, the threshold and the averages. By default the original one, if there is one.
            threshold: Adds a map of the probability of a higher value.
            over: Polygons, as for `average`. They are drawn on the maps, and a table gives the average in each.
            missing: As for `predict`.
            encoding: As for `predict`.
        """
        analysis = with_units(self._reading(missing, encoding)._analysis, units)
        with self._on_cluster(None):
            write_report(analysis, path, new, title, View.of(analysis.model, scale, threshold, over), over)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with the rows that it was fitted to. An earlier file is replaced only on success."""
        if self._estimate.together:
            raise InputError("This is one of several responses. Save the fit of them all.")
        with protecting(*self._inputs):
            write_model(self._analysis, path, self._inputs)

    def __repr__(self) -> str:
        return summary_text(self._analysis)

    def _repr_html_(self) -> str:
        return notebook_html(self._analysis)
