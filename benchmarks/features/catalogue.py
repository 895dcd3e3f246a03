"""Every public feature: its call in Python, its command if it has one, its peer, and the data on which it is timed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import kriglet as kg
from features import calls
from features.case import RANGE, SMOOTHNESS, XY
from features.fits import FITS, VARYING, model, model_file, timed_fit
from kriglet.io.exports import write_table
from kriglet.io.sources import as_table

# A feature stops at 20,000 rows if it adds little to the code of another, or would take minutes at 200,000.
LARGE, MIDDLE, SMALL = (200, 20_000, 200_000), (200, 2000, 20_000), (200, 2000)

# The layouts and numbers of covariates that can matter to a feature.
EVERY = (("uniform", 2), ("gridded", 2), ("clustered", 30))
LAYOUTS = (("uniform", 2), ("gridded", 2), ("clustered", 2))
WIDTHS = (("uniform", 2), ("clustered", 30))
ONE = (("uniform", 2),)

# What ten times the rows should cost: in general, with a sparse Cholesky factor in the plane, and with a dense one.
LINEAR, SPARSE, DENSE = 10, 10**1.5, 10**3

_ONE_MATERN = f"--smoothness {SMOOTHNESS} --method ml --no-check-scales"
_DRAWS, _SPAN = 20, 0.1  # as in peers.R


@dataclass(frozen=True)
class Feature:
    name: str
    call: Callable
    """Takes a `Case`, does what should not count, and returns the work to time."""
    variants: tuple[tuple[str, int], ...] = EVERY
    sizes: tuple[int, ...] = LARGE
    command: Callable | None = None
    """Takes a `Case`, and returns the arguments of `kriglet`."""
    peer: str | None = None
    """A package, one of its functions in `peers.py` or `peers.R`, and the tables that it reads besides `table`."""
    growth: float = LINEAR


def _fit(name, *data, command=None, **more):
    def arguments(case):
        fitting = FITS[name]
        return ["fit", case.file(fitting.rows), *fitting.formulas(case), "--coords", *XY, *command.split()]

    return Feature(
        f"fit-{name}", partial(timed_fit, name), *data, command=None if command is None else arguments, **more
    )


def _method(name, *inputs, of="checked", **options):
    """A method of the fit that is named in `of`. The inputs name tables of the case."""
    return lambda case: partial(getattr(model(case, of), name), *(getattr(case, each) for each in inputs), **options)


def _command(name, options="", new=False, output=None, of="checked"):
    return lambda case: [
        *(name, model_file(case, of)),
        *([case.file("new")] if new else []),
        *options.split(),
        *(["--output", case.output(output)] if output else []),
    ]


def _lattice_command(case):
    options = "--coords id --autoregression sar --method ml --no-check-scales --lattice"
    return ["fit", case.file("areas"), case.formula(), *options.split(), case.file("pairs")]


def _blocks_command(case):
    constants = " ".join(f"--constant {name}=0" for name in case.names)
    size = ",".join(map(str, calls.block_size(case)))
    return _command("blocks", f"--size {size} {constants}", output=".nc", of="solid")(case)


def _sample_command(case):
    rasters = ["--covariate", f"sampled={case.netcdf()}:z"]
    return ["sample", case.file("new"), "--coords", *XY, *rasters, "--output", case.output(".csv")]


def _smoother(name, arguments, **more):
    call = partial(calls.smoothing, f"{name}(w1, {arguments})")
    return Feature(f"smoother-{name.replace('_', '-')}", call, LAYOUTS, **more)


def _reading(suffix):
    return lambda case: partial(as_table, case.file("table", suffix), list(case.table))


def _writing(suffix):
    return lambda case: partial(write_table, case.table, case.output(suffix))


_FITS = [
    _fit("default", command=""),
    _fit("matern", command=_ONE_MATERN, peer="GPBoost fit"),
    _fit("checked"),
    _fit("anisotropic", LAYOUTS),
    _fit("two-components", LAYOUTS, MIDDLE),
    _fit("non-stationary", LAYOUTS, MIDDLE),
    _fit("wendland", LAYOUTS, MIDDLE),
    _fit("error-variance", ONE, MIDDLE),
    _fit("exact", WIDTHS, SMALL, peer="GPBoost exact_fit", growth=DENSE),
    _fit("tapered", EVERY, MIDDLE, growth=SPARSE),
    _fit("sphere", LAYOUTS),
    _fit("solid", LAYOUTS),
    _fit("dipping-layers", LAYOUTS, MIDDLE),
    _fit("sphere-and-depth", LAYOUTS, MIDDLE),
    _fit("time", peer="GPBoost fit_in_time panel"),
    _fit("replicates"),
    _fit("persistent"),
    _fit("groups"),
    _fit("random-slopes", ONE, MIDDLE, command=_ONE_MATERN),
    _fit("varying", LAYOUTS, peer="GPBoost fit_varying varying"),
    _fit("smooth", WIDTHS),
    _fit("binary", LAYOUTS, peer="GPBoost fit_binary outcomes"),
    _fit("binary-default", LAYOUTS, MIDDLE),
    _fit("binomial", ONE, MIDDLE),
    _fit(
        "poisson",
        EVERY,
        MIDDLE,
        command=f"--family poisson --nugget 0 {_ONE_MATERN}",
        peer="GPBoost fit_counts outcomes",
    ),
    _fit("poisson-default", ONE, MIDDLE),
    _fit("negative-binomial", ONE, MIDDLE),
    _fit("gamma", ONE, MIDDLE, peer="GPBoost fit_amounts outcomes"),
    *(_fit(name, ONE, MIDDLE) for name in ("tweedie", "beta", "student", "delta-gamma", "delta-lognormal", "censored")),
    _fit("joint", LAYOUTS),
    _fit("joint-default", LAYOUTS, MIDDLE),
    _fit("joint-families", ONE, MIDDLE, command=f"--family gaussian --family binomial {_ONE_MATERN}"),
    _fit("mesh", growth=SPARSE),
    *(_fit(name, ONE, MIDDLE, growth=SPARSE) for name in ("medium", "globe-mesh", "interval")),
    _fit("network", growth=SPARSE),
    Feature(
        "fit-lattice",
        partial(timed_fit, "lattice"),
        command=_lattice_command,
        peer="spatialreg sar pairs",
        growth=SPARSE,
    ),
    *(_fit(name, ONE, MIDDLE, growth=SPARSE) for name in ("lattice-default", "lattice-counts", "lattice-time")),
    _smoother("blur", RANGE),
    _smoother("fractional", f"{RANGE}, 0.5"),
    _smoother("covariance_power", 0.5),
    _smoother("lowess", _SPAN, peer="R loess"),
    Feature("refit-smoothed", _method("refit_smoothed"), command=_command("refit")),
    Feature("scikit-learn", calls.regressor, ONE, MIDDLE),
]

_CHECKS = [
    Feature("summary", lambda case: partial(repr, model(case)), WIDTHS, command=_command("summary")),
    Feature(
        "contrast", lambda case: partial(model(case).contrast, "w1 - w2"), WIDTHS, MIDDLE, _command("contrast", "w1-w2")
    ),
    Feature("slope-by-scale", _method("slope_by_scale"), WIDTHS),
    Feature("infill-path", _method("infill_path"), command=_command("table", "infill-path")),
    Feature("compare", _method("compare"), EVERY, MIDDLE, _command("table", "compare")),
    Feature(
        "compare-models",
        calls.comparison,
        ONE,
        MIDDLE,
        lambda case: ["compare-models", *(model_file(case, name) for name in ("matern", "wendland"))],
    ),
    Feature("fitted", lambda case: partial(getattr, model(case), "fitted")),
    Feature("residuals", _method("residuals", kind="quantile"), command=_command("table", "residuals", output=".csv")),
    Feature("residuals-tweedie", _method("residuals", of="tweedie", kind="quantile"), ONE, MIDDLE),
    Feature("effects-groups", _method("effects", of="groups"), ONE),
    Feature("effects-varying", lambda case: partial(model(case, "varying").effects, VARYING, case.new), ONE, MIDDLE),
    Feature("effects-smooth", _method("effects", of="smooth"), ONE),
    Feature(
        "variogram", _method("variogram"), LAYOUTS, command=_command("table", "variogram"), peer="gstat variogram new"
    ),
    Feature("variogram-holes", _method("variogram", of="solid", along="hole", robust=True), ONE),
    Feature("variogram-time-lags", _method("variogram", of="time", time_lags=2), ONE),
    Feature("cross-variogram", _method("cross_variogram", of="joint"), ONE, MIDDLE),
    Feature("morans-i", _method("morans_i", of="lattice"), ONE, growth=SPARSE),
    Feature("leave-one-out", _method("cross_validate"), command=_command("validate"), peer="gstat leave_one_out new"),
    Feature("block-validation", _method("cross_validate", hold_out="blocks"), LAYOUTS),
    Feature("refitted-validation", _method("cross_validate", of="matern", folds=5, refit=True), ONE, MIDDLE),
    Feature("validation-poisson", _method("cross_validate", of="poisson"), ONE, MIDDLE),
    Feature("validation-joint", _method("cross_validate", of="joint", response="z"), ONE, MIDDLE),
]

_PREDICTIONS = [
    Feature(
        "predict", _method("predict", "new"), command=_command("predict", "", True, ".csv"), peer="GPBoost predict new"
    ),
    Feature("predict-default", _method("predict", "new", of="default"), LAYOUTS, MIDDLE),
    Feature("predict-binary", _method("predict", "new", of="binary", target="mean"), ONE),
    *(
        Feature(f"predict-{name}", _method("predict", "new", of=name), ONE, MIDDLE)
        for name in ("poisson", "tweedie", "delta-gamma", "joint", "varying")
    ),
    Feature("predict-mesh", _method("predict", "new", of="mesh"), ONE, growth=SPARSE),
    Feature("network-lines", calls.along_lines, ONE, growth=SPARSE),
    Feature("original-root", _method("predict", "new", of="square-root", scale="original"), ONE, MIDDLE),
    Feature("original-normal-score", _method("predict", "new", of="normal-score", scale="original"), ONE, MIDDLE),
    Feature("exceedance", _method("exceedance", "new", threshold=0), ONE, MIDDLE),
    Feature(
        "predict-raster",
        calls.raster,
        command=lambda case: ["predict", model_file(case), case.netcdf(), "--output", case.output(".tif")],
    ),
    Feature("raster-options", partial(calls.raster, threshold=0, quantiles=[0.1, 0.9], mask=RANGE), ONE, MIDDLE),
    Feature("raster-dates", calls.raster_of_years, ONE),
    Feature("table-to-raster", calls.table_to_raster, ONE, MIDDLE),
    Feature(
        "simulate",
        _method("simulate", "new", n=_DRAWS, seed=0),
        command=_command("simulate", f"--draws {_DRAWS}", True, ".csv"),
        peer="gstat simulate new",
    ),
    Feature("simulate-tweedie", _method("simulate", "new", of="tweedie", n=_DRAWS, seed=0), ONE, MIDDLE),
    Feature("simulate-joint", _method("simulate", "new", of="joint", n=_DRAWS, seed=0), ONE, MIDDLE),
    Feature("average", _method("average", "new", by="part"), command=_command("average", "--by part", True)),
    Feature("average-polygons", lambda case: partial(model(case).average, case.new, over=case.squares), LAYOUTS),
    Feature(
        "total",
        _method("total", "new", by="part", area=1.0),
        ONE,
        MIDDLE,
        _command("total", "--by part --area 1", True),
    ),
    Feature("total-tweedie", _method("total", "new", of="tweedie", by="part", area=1.0), ONE, MIDDLE),
    Feature("blocks", calls.blocks, LAYOUTS, MIDDLE, _blocks_command),
    Feature(
        "suggest-sites",
        _method("suggest_sites", "new", n=50),
        LAYOUTS,
        command=_command("suggest-sites", "-n 50", True),
    ),
    Feature(
        "fill",
        lambda case: partial(kg.fill, case.image),
        ONE,
        command=lambda case: ["fill", case.netcdf("image"), "--output", case.output(".tif")],
    ),
    Feature("fill-stack", lambda case: partial(kg.fill, case.stack), ONE, MIDDLE),
    Feature("score", lambda case: partial(kg.score, case.table.z, case.table.w1, 1), ONE),
]

_FILES = [
    Feature("plot", calls.picture, WIDTHS, command=_command("plot", output=".png")),
    Feature("plot-terms", lambda case: calls.picture(case, "terms", term="w1"), ONE),
    Feature("plot-slices", calls.slices, ONE, MIDDLE),
    Feature(
        "report",
        lambda case: partial(model(case).report, case.output(".html")),
        WIDTHS,
        command=_command("report", output=".html"),
    ),
    *(
        Feature(
            f"report-{name}",
            lambda case, name=name: partial(model(case, name).report, case.output(".html")),
            ONE,
            MIDDLE,
        )
        for name in ("poisson", "joint")
    ),
    Feature("save", lambda case: partial(model(case).save, case.output(".kriglet")), WIDTHS),
    Feature("load", lambda case: partial(kg.load, model_file(case)), WIDTHS),
    Feature("read-csv", _reading(".csv"), WIDTHS, peer="polars read_csv"),
    Feature("write-csv", _writing(".csv"), WIDTHS, peer="polars write_csv"),
    Feature("read-parquet", _reading(".parquet"), WIDTHS),
    Feature("write-parquet", _writing(".parquet"), WIDTHS),
    Feature("read-xlsx", _reading(".xlsx"), ONE, MIDDLE),
    Feature("write-xlsx", _writing(".xlsx"), ONE, MIDDLE),
    Feature("read-raster", lambda case: partial(kg.read_raster, f"{case.netcdf()}:z"), ONE),
    Feature(
        "sample-rasters",
        lambda case: partial(kg.sample_rasters, case.new, {"sampled": f"{case.netcdf()}:z"}, coords=XY),
        ONE,
        command=_sample_command,
    ),
    Feature("lattice-from-polygons", calls.lattice_from_slivers, ONE, MIDDLE),
    Feature("lattice-from-gal", calls.lattice_from_gal, ONE),
]

_DESIGNS = [
    Feature("random-field", calls.random_field, LAYOUTS, peer="GSTools field"),
    Feature("scenario", calls.scenario, LAYOUTS),
    Feature("study", calls.study, ONE, MIDDLE),
    Feature("theory", calls.theory, ONE, SMALL, growth=DENSE),
]

FEATURES = [*_FITS, *_CHECKS, *_PREDICTIONS, *_FILES, *_DESIGNS]
