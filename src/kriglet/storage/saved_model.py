"""An analysis as a saved model, and back. docs/saved-models.md describes the format."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.confounding.finding import Finding
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.covariances.autoregressions import CAR, SAR
from kriglet.covariances.covariance import Anisotropy, Sum, check_parameter
from kriglet.covariances.matern import Matern
from kriglet.covariances.on_domain import check_admitted
from kriglet.covariances.wendland import Wendland
from kriglet.domains.choice import lattice_of, nodal_from_state
from kriglet.domains.continuous.spaces import Plane, Sphere
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError
from kriglet.formula.design_info import DesignInfo
from kriglet.formula.observations import Observations
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model, Specification
from kriglet.io.fingerprints import Fingerprint
from kriglet.io.inputs import Inputs
from kriglet.io.naming import LINE, FilePlaces, file_index, plain_index
from kriglet.io.tables.calendars import CALENDARS
from kriglet.io.tables.missing_codes import usual_values
from kriglet.io.tables.reading import AS_USUAL, Reading
from kriglet.solvers.exact import Exact
from kriglet.solvers.markov.solver import Markov
from kriglet.solvers.tapered.taper import Tapered
from kriglet.solvers.vecchia.solver import Vecchia
from kriglet.state import pack, unpack
from kriglet.storage.archive import read_archive, read_document, write_archive
from kriglet.storage.saved_checks import check_observations, check_parts
from kriglet.storage.saved_design import design_from_state, design_state
from kriglet.storage.version_1_formula import with_formula_as_fitted
from kriglet.version import __version__

FORMAT, VERSION = "kriglet model", 1
_CHOICES = {
    kind.__name__: kind
    for kind in (Plane, Sphere, Matern, Wendland, Sum, Anisotropy, Exact, Vecchia, Tapered, Markov, CAR, SAR)
}
_ROW_ARRAYS = ("response", "design", "coordinates", "features", "replicate", "error_variance")


def write_model(analysis: Analysis, path: str | os.PathLike[str], inputs: Inputs = ()) -> None:
    model, estimate, observations = analysis.model, analysis.estimate, analysis.model.observations
    specification, process = replace(model.specification, solver=model.plan.solver), estimate.process
    info, arrays = design_state(observations.info)
    content = {
        "specification": {name: _choice(value) for name, value in vars(specification).items()},
        "metric": model.metric,
        "observations": {
            **{
                name: getattr(observations, name)
                for name in (*_ROW_ARRAYS, "dropped", "dropped_count", "copies", "geographic")
            },
            "table": _frame(observations.table),
        },
        "reading": _reading_state(observations),
        "fingerprints": sorted(each.digest for each in inputs if isinstance(each, Fingerprint)),
        "process": {"values": dict(process.values), "free": process.free, "jitter": process.jitter},
        "estimate": {name: value for name, value in vars(estimate).items() if name != "process"},
        "findings": {
            name: vars(each) | {"by_scale": _frame(each.by_scale)} for name, each in analysis.findings.items()
        },
        "tables": {name: _frame(getattr(analysis, name)) for name in ("coefficients", "parameters", "tests")},
        "remarks": {name: getattr(analysis, name) for name in ("tried", "persistence", "effect", "not_checked")},
    }
    header = {"format": FORMAT, "version": VERSION, "written_by": f"kriglet {__version__}"}
    write_archive(path, header | {"recipe": info, "content": pack(content, arrays)}, arrays)


def read_model(path: str | os.PathLike[str]) -> tuple[Analysis, Inputs]:
    """The model, and the fingerprints of the files that it was fitted to."""
    try:
        document = read_document(path)
        if document["format"] != FORMAT or not isinstance(document["version"], int) or document["version"] < 1:
            raise ValueError("it is another kind of file")
        if document["version"] == VERSION:
            document, arrays = read_archive(path)
            functions = smoothers(None)  # Only their names are needed.
            document = with_formula_as_fitted(document, arrays, functions)
            info = design_from_state(document["recipe"], arrays, functions)
            content = unpack(document["content"], arrays)
            return _analysis(info, content), tuple(Fingerprint(str(each)) for each in content.get("fingerprints", ()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # a damaged file can fail in any way, and each means the same to the user
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a kriglet model, or is damaged: {reason}") from error
    raise InputError(
        f"{path} has format version {document['version']}, and this kriglet reads up to {VERSION}. "
        "It was saved by a newer release: upgrade kriglet."
    )


@contextmanager
def blaming_file(path: str | os.PathLike[str] | None) -> Iterator[None]:
    """Some altered numbers show only in a factorisation, which is too slow to try while loading."""
    try:
        yield
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        if path is None:
            raise
        raise InputError(f"Cannot compute with the numbers in {path} ({error!r}). It may be damaged.") from error


def _analysis(info: DesignInfo, content: Mapping[str, Any]) -> Analysis:
    specification = Specification(**{name: _chosen(value) for name, value in content["specification"].items()})
    if content["remarks"]["tried"] and not specification.chosen:  # a file from 0.1.0 has only the list of candidates
        specification = replace(specification, chosen=("covariance",))
    if lattice := lattice_of(specification.domain):
        info = replace(info, areas=lattice.index_of)
    table = _unframe(content["observations"]["table"])
    observations = Observations(info, rows=table.index, **content["observations"] | {"table": table})
    check_observations(observations)
    observations = _with_reading(observations, content.get("reading", {}))
    model = Model(specification, observations, content["metric"])
    saved = content["process"]
    process = process_on(model.nodes, saved["values"], model.sites.shape[1], tuple(saved["free"]), saved["jitter"])
    estimate = Estimate(process, **content["estimate"])
    _check_consistent(model, estimate)
    findings = {
        name: Finding(**each | {"by_scale": _unframe(each["by_scale"])}) for name, each in content["findings"].items()
    }
    tables = {name: _unframe(each) for name, each in content["tables"].items()}
    analysis = Analysis(model, estimate, findings=findings, **tables, **content["remarks"])
    check_parts(analysis)
    return analysis


def _reading_state(observations: Observations) -> dict[str, Any]:
    reading, places = observations.info.reading.of_fit or AS_USUAL, observations.table.index.name
    state: dict[str, Any] = {
        "missing": {name: list(codes) for name, codes in reading.missing.items()},
        "encoding": reading.encoding,
        "calendar": observations.info.calendar,
        "notes": list(observations.notes),
    }
    if isinstance(places, FilePlaces):
        state["places"] = {"noun": str(places), "numbers": np.asarray(places.numbers)}
    return state


def _with_reading(observations: Observations, saved: Mapping[str, Any]) -> Observations:
    """Every key is optional, since the first models have none of them."""
    table, notes, calendar = observations.table, tuple(saved.get("notes", ())), saved.get("calendar")
    if not all(isinstance(note, str) for note in notes) or calendar not in (None, *CALENDARS):
        raise ValueError("its notes or its calendar are not those of a fit")
    if places := saved.get("places"):
        if places["noun"] not in (LINE, "row") or places["numbers"].ndim != 1 or table.index.min() < 0:
            raise ValueError("its rows have no places in a file")
        table = table.set_axis(file_index(places["noun"], places["numbers"])[table.index])
    reading = Reading(of_fit=Reading.of(saved.get("missing"), saved.get("encoding")))
    usual = usual_values(table, observations.info.label_columns)
    info = replace(observations.info, calendar=calendar, reading=reading, usual=usual)
    return replace(observations, info=info, table=table, notes=notes)


def _check_consistent(model: Model, estimate: Estimate) -> None:
    """The compiled kernels trust the parameters that they are given."""
    values = estimate.setting.values
    if list(values) != list(model.parameters):
        raise ValueError("its parameters are not those of its covariance")
    for name, value in {**values, "jitter": estimate.setting.jitter}.items():
        if name not in DEPENDENCES:
            check_parameter(name, float(value), zero_allowed=kind_of(name) in ("nugget", "jitter"))
    check_admitted(covariance_of(values), model.specification.domain, bool(model.observations.info.time))
    if model.metric is not None and not (
        model.metric.shape == estimate.process.metric.shape and np.isfinite(model.metric).all()
    ):
        raise ValueError("its metric does not fit its sites")


def _choice(value: Any) -> Any:
    if isinstance(value, Nodal):
        return {"kind": Nodal.__name__, "state": value.to_state()}
    if is_dataclass(value):
        given = {each.name: _choice(getattr(value, each.name)) for each in fields(value) if each.init}
        return {"kind": type(value).__name__, **given}
    return [_choice(each) for each in value] if isinstance(value, tuple) else value


def _chosen(saved: Any) -> Any:
    if isinstance(saved, dict) and saved["kind"] == Nodal.__name__:
        return nodal_from_state(saved["state"])
    if isinstance(saved, dict):
        return _CHOICES[saved["kind"]](**{name: _chosen(each) for name, each in saved.items() if name != "kind"})
    if isinstance(saved, int) and saved.bit_length() > 63:
        raise ValueError("an option is out of range")
    return tuple(map(_chosen, saved)) if isinstance(saved, list) else saved


def _frame(table: pd.DataFrame) -> dict[str, Any]:
    return {
        "index": _column(table.index),
        "index_name": None if plain_index(table.index).name is None else str(table.index.name),
        "columns": {name: _column(column) for name, column in table.items()},
    }


def _unframe(saved: Mapping[str, Any]) -> pd.DataFrame:
    index = pd.Index(_uncolumn(saved["index"]), name=saved["index_name"])
    return pd.DataFrame({name: _uncolumn(column) for name, column in saved["columns"].items()}, index=index)


def _column(values: pd.Series | pd.Index) -> Any:
    """Numbers as an array; anything else as codes into a list of labels."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, labels = values.array.codes, values.array.categories
    elif np.asarray(values).dtype.kind in "biuf":
        return np.asarray(values)
    else:
        codes, labels = pd.factorize(values, use_na_sentinel=False)
    return {
        "codes": codes,
        "labels": [label if isinstance(label, int | float) else str(label) for label in labels.tolist()],
        "categorical": isinstance(values.dtype, pd.CategoricalDtype),
    }


def _uncolumn(saved: Any) -> Any:
    if isinstance(saved, np.ndarray):
        return saved
    if saved["categorical"]:
        return pd.Categorical.from_codes(saved["codes"], saved["labels"])
    return [saved["labels"][code] for code in saved["codes"].tolist()]
