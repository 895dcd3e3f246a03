"""The calls of a fit of several responses that compute or write something. Most go to one response's own result."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

import pandas as pd

from kriglet.arguments import Seed, check_choice, seeded_generator
from kriglet.confounding.joint_analysis import JointAnalysis
from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.io.inputs import Inputs, protecting
from kriglet.io.naming import check_offered, listing, plain_index
from kriglet.io.tables.reading import Missing
from kriglet.maps.partitions import is_folder_to_folder
from kriglet.maps.prediction_files import sites_to_write, write_predictions
from kriglet.maps.response_names import file_for, flattened, plain_names
from kriglet.plots.cross_variograms import cross_variogram_pictures, cross_variogram_tables
from kriglet.plots.drawing import new_axes
from kriglet.plots.view import with_units
from kriglet.prediction.joint_draws import joint_simulations
from kriglet.prediction.table import Predictor, Scale, Target
from kriglet.report.joint_page import write_joint_report
from kriglet.result.fit import Fit
from kriglet.result.held import computing
from kriglet.storage.saved_model import write_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Hide = Literal["response", "site"]


def of_one(name: str) -> Callable[..., Any]:
    def call(self: "JointCalls", *arguments: Any, response: str | None = None, **options: Any) -> Any:
        if response is None:
            self._refuse(name)
        return getattr(self[response], name)(*arguments, **options)

    call.__name__, call.__doc__ = name, f"`Fit.{name}` for the one response that ``response=`` names."
    return call


def _of_each(name: str, axis: int) -> Callable[..., Any]:
    def call(self: "JointCalls", *arguments: Any, response: str | None = None, **options: Any) -> Any:
        if response is not None:
            return getattr(self[response], name)(*arguments, **options)
        return self._joined(
            {each: getattr(self[each], name)(*arguments, **self._for(each, options)) for each in self.responses}, axis
        )

    level = "columns" if axis else "rows"
    call.__name__ = name
    call.__doc__ = f"`Fit.{name}` for the one that ``response=`` names, or for all under a first level of the {level}."
    return call


def _own_shares(given: Any, usable: Mapping[str, Collection[str]]) -> dict[str, Any]:
    """Each response's part of a mapping from columns. What none can use goes to all, and is refused there."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(usable, given)
    known = {column for columns in usable.values() for column in columns}
    return {name: {a: b for a, b in given.items() if a in own or a not in known} for name, own in usable.items()}


class Validations(dict):
    """A `CrossValidation` for each response."""

    @property
    def scores(self) -> pd.DataFrame:
        return pd.DataFrame({name: each.scores for name, each in self.items()}).T.rename_axis("response")

    @property
    def predictions(self) -> pd.DataFrame:
        return pd.concat({name: each.predictions for name, each in self.items()}, names=["response"])

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))


class JointCalls(Fit):
    def __init__(
        self,
        analysis: JointAnalysis,
        file: str | os.PathLike[str] | None = None,
        client: Any = None,
        inputs: Inputs = (),
    ) -> None:
        self._joint, self._file, self._client, self._inputs = analysis, file, client, inputs

    @property
    def responses(self) -> list[str]:
        """Their names, as the formulas write them."""
        return list(self._joint.responses)

    def __getitem__(self, response: str) -> Fit:
        wanted = "".join(str(response).split())
        for name, analysis in self._joint.responses.items():
            if "".join(name.split()) == wanted:
                return Fit(analysis, self._file, self._client, self._inputs)
        raise InputError(f"response must be one of {listing(map(repr, self.responses), 20)}; got {response!r}.")

    __iter__ = None

    def __getattr__(self, name: str) -> Any:
        """Whatever a `Fit` offers and this class does not take up ends here, when it asks for the one analysis."""
        if name in ("_analysis", "_model", "_estimate"):
            first = self.responses[0]
            raise InputError(f"This fit has several responses, and this takes only one, such as fit[{first!r}].")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def _models(self) -> list[Model]:
        return [each.model for each in self._joint.responses.values()]

    def _of_response(self, given: str | None) -> Any:
        return self if given is None else self[given]

    def _refuse(self, what: str) -> NoReturn:
        raise InputError(
            f"This fit has several responses, and {what} is for one at a time. Name one of "
            f"{listing(map(repr, self.responses), 20)} as the response, or take fit[{self.responses[0]!r}]."
        )

    def _reading(self, missing: Missing, encoding: str | None) -> Self:
        own = {name: self[name]._reading(missing, encoding)._analysis for name in self.responses}
        return type(self)(replace(self._joint, responses=own), self._file, self._client, self._inputs)

    def _joined(self, found: Mapping[str, Any], axis: int) -> Any:
        if isinstance(found[self.responses[0]], pd.DataFrame | pd.Series):
            table = pd.concat(found, axis=axis, names=["response"])
            if scales := [each.attrs["scale"] for each in found.values() if "scale" in each.attrs]:
                table.attrs["scale"] = listing(scales, len(scales))
            return table
        import xarray

        along = pd.Index(self.responses, name="response", dtype=object)
        return xarray.concat(list(found.values()), along, join="outer", combine_attrs="drop_conflicts")

    def _for(self, response: str, options: dict[str, Any]) -> dict[str, Any]:
        """The options of a call for all responses, as one of them takes them."""
        if (threshold := options.get("threshold")) is None:
            return options
        if not isinstance(threshold, Mapping) or set(threshold) != set(self.responses):
            raise InputError(
                "One threshold cannot serve several responses. Name one as the response, or give a mapping with a "
                f"threshold for each of {listing(map(repr, self.responses), 20)}."
            )
        return options | {"threshold": threshold[response]}

    def exceedance(self, new: Any, threshold: Any, **options: Any) -> Any:
        """`Fit.exceedance` for one ``response=``, or for all, with a mapping that holds each one's threshold."""
        return _of_each("exceedance", 1)(self, new, threshold=threshold, **options)

    average = _of_each("average", 1)
    total = _of_each("total", 1)
    residuals = _of_each("residuals", 0)
    variogram = _of_each("variogram", 0)

    @computing
    def predict(
        self, new: Any, *arguments: Any, response: str | None = None, output: Any = None, **options: Any
    ) -> Any:
        """`Fit.predict` for one `response`, or for all under a first level of the columns.

        A file of all responses has columns such as ``log_zinc_mean``.
        """
        if response is not None:
            return self[response].predict(new, *arguments, output=output, **options)
        if output is not None and is_folder_to_folder(new, output):
            self._refuse("a folder of predictions")
        found = self._joined(
            {name: self[name].predict(new, *arguments, **self._for(name, options)) for name in self.responses}, 1
        )
        if output is not None:
            model = self[self.responses[0]]._reading(options.get("missing"), options.get("encoding"))._model
            table = sites_to_write(
                model, new, output, list(flattened(found)) if isinstance(found, pd.DataFrame) else ()
            )
            write_predictions(model, table, flattened(found), output)
        return found

    def predict_raster(self, *arguments: Any, response: str | None = None, output: Any = None, **options: Any) -> Any:
        """`Fit.predict_raster` for one `response`, or for all along a dimension of that name.

        With `output`, each of all responses gets a file: ``map.tif`` becomes ``map_log_zinc.tif``.
        """
        if response is not None:
            return self[response].predict_raster(*arguments, output=output, **options)
        usable = {name: each.model.observations.info.suppliable_columns for name, each in self._joint.responses.items()}
        shares = {a: _own_shares(b, usable) for a in ("covariates", "constants") if (b := options.get(a)) is not None}
        found = {}
        for name, plain in plain_names(self.responses).items():
            own = {option: share[name] for option, share in shares.items()}
            file = None if output is None else file_for(output, plain)
            found[name] = self[name].predict_raster(*arguments, output=file, **self._for(name, options) | own)
        return self._joined(found, 0) if output is None else None

    @computing
    def simulate(
        self,
        new: Any,
        n: int = 1,
        *,
        response: str | None = None,
        conditional: bool = True,
        target: Target = "observation",
        scale: Scale = "model",
        seed: Seed = None,
        missing: Missing = None,
        encoding: str | None = None,
        client: Any = None,
    ) -> pd.DataFrame:
        """`Fit.simulate` for one `response`, or joint draws of all under a first level of the columns."""
        fit = self._reading(missing, encoding)
        if response is not None:
            return fit[response].simulate(
                new, n, conditional=conditional, target=target, scale=scale, seed=seed, client=client
            )
        wanted = {
            name: (Predictor.of(fit[name]._analysis, target, scale), fit[name]._sites(new)) for name in fit.responses
        }
        with self._on_cluster(client):
            draws = joint_simulations(wanted, n, bool(conditional), seeded_generator(seed))
        draws.index = plain_index(draws.index)
        return draws

    def cross_validate(
        self, *arguments: Any, response: str | None = None, hide: Hide | None = None, **options: Any
    ) -> Any:
        """`Fit.cross_validate` for one `response`, or a mapping with that of each, whose `scores` are one table.

        Args:
            hide: ``"response"`` leaves the other responses of a held-out row in the data, as when filling gaps.
                ``"site"`` hides them too, as at a new site. The default is the first for ``hold_out="rows"``.
        """
        if response is None:
            found = (self.cross_validate(*arguments, response=name, hide=hide, **options) for name in self.responses)
            return Validations(zip(self.responses, found, strict=True))
        check_choice("hide", hide or "site", Hide)
        analysis = self[response]._analysis
        assert analysis.estimate.together
        together = replace(analysis.estimate.together, hides_others=None if hide is None else hide == "site")
        analysis = replace(analysis, estimate=replace(analysis.estimate, together=together))
        return Fit(analysis, self._file, self._client, self._inputs).cross_validate(*arguments, **options)

    @computing
    def cross_variogram(self, bins: int | Sequence[float] = 15) -> pd.DataFrame:
        """As `Fit.variogram`, for each pair of Gaussian responses with shared samples, by `first` and `second`."""
        return pd.concat(cross_variogram_tables(self._joint, bins), names=["first", "second"]).droplevel(-1)

    @computing
    def plot(
        self, kind: str = "overview", ax: "Axes | None" = None, response: str | None = None, **options: Any
    ) -> Any:
        """`Fit.plot` for one `response`.

        Without one, ``"cross_variogram"`` draws those of all pairs, and ``"variogram"`` and ``"overview"`` draw each
        response's own too.
        """
        if response is not None and kind != "cross_variogram":
            return self[response].plot(kind, ax, **options)
        if kind not in ("overview", "variogram", "cross_variogram"):
            self._refuse(f"the plot {kind!r}")
        check_offered(f"The plot {kind!r} of several responses", options, ["bins"])
        own = [name for name in self.responses if kind != "cross_variogram" and not self[name]._model.family]
        try:
            pictures = cross_variogram_pictures(self._joint, **options)
        except InputError:
            if not own:
                raise
            pictures = []
        if ax is not None and len(own) + len(pictures) > 1:
            raise InputError("This plot has several panels, so it cannot go on one set of axes.")
        panels = [ax] if ax else new_axes(len(own) + len(pictures))
        for name, panel in zip(own, panels, strict=False):
            figure = self[name].plot("variogram", panel, **options)
        for picture, panel in zip(pictures, panels[len(own) :], strict=True):
            figure = picture.draw(panel)
        return figure

    @computing
    def report(
        self, path: str | os.PathLike[str], new: Any = None, *, response: str | None = None, **options: Any
    ) -> None:
        """`Fit.report` for one `response`, or one page for all, with their correlations and cross-variograms."""
        if response is not None:
            return self[response].report(path, new, **options)
        given = {name: value for name, value in options.items() if value is not None}
        if "threshold" in given or isinstance(given.get("units"), str):
            self._refuse("a threshold" if "threshold" in given else "a unit without its column's name")
        check_offered("The report", given, ["title", "units", "scale", "over", "missing", "encoding"])
        analysis = self._reading(given.get("missing"), given.get("encoding"))._joint
        if units := given.get("units"):
            columns = {name: each.model.observations.table.columns for name, each in analysis.responses.items()}
            own = _own_shares(units, {name: [name, *each] for name, each in columns.items()})
            analysis = replace(analysis, responses={a: with_units(b, own[a]) for a, b in analysis.responses.items()})
        with self._on_cluster(None):
            return write_joint_report(analysis, path, new, given.get("title"), given.get("scale"), given.get("over"))

    def refit_smoothed(self, **_: Any) -> NoReturn:
        raise InputError(
            "With several responses, fit again with the smoothed formulas, from fit[name].smoothed_formula."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with the rows of all responses. An earlier file is replaced only on success."""
        with protecting(*self._inputs):
            write_model(self._joint, path, self._inputs)
