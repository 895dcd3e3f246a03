"""Features that need more than one line. Each takes a `Case`, does what should not count, and returns the work."""

import io
from functools import partial

import pandas as pd
from matplotlib import pyplot

import kriglet as kg
from features.case import RANGE, SMOOTHNESS, XY
from features.fits import MATERN, model
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.formula.observations import read_observations
from kriglet.runtime.threads import single_threaded_blas
from kriglet.sklearn import KrigingRegressor

KNOWN = kg.Matern(1, RANGE, SMOOTHNESS)


def smoothing(term, case):
    """The term alone, without the fit, but on the threads that it has within one."""
    read = single_threaded_blas()(read_observations)
    return partial(read, f"z ~ {term}", case.table, coords=XY, transforms=smoothers(None))


def raster(case, **options):
    return partial(model(case).predict_raster, case.netcdf(), output=case.output(".tif"), **options)


def raster_of_years(case):
    """Ten layers, each with a tenth of the cells."""
    constants = dict.fromkeys(case.names, 0.0) | {"year": list(case.panel.year.unique()[:10])}
    return partial(model(case, "replicates").predict_raster, resolution=10**0.5 / case.side, constants=constants)


def table_to_raster(case):
    return partial(model(case).predict, case.grid.to_dataframe().reset_index(), output=case.output(".tif"))


def lattice_from_slivers(case):
    import shapely

    x, y = divmod(case.table.index.to_numpy(), case.side)
    return partial(kg.Lattice.from_polygons, shapely.box(x, y, x + 1 - 1e-6, y + 1 - 1e-6), rule="rook")


def lattice_from_gal(case):
    both = case.pairs.to_numpy().ravel(), case.pairs.to_numpy()[:, ::-1].ravel()
    lists = pd.Series(both[1]).astype(str).groupby(both[0]).agg(list)
    entries = (f"{area} {len(each)}\n{' '.join(each)}\n" for area, each in lists.items())
    case.output(".gal").write_text(f"{len(lists)}\n{''.join(entries)}")
    return partial(kg.Lattice, case.output(".gal"))


def along_lines(case):
    """About as many stretches as rows, on streets that are 42 long in all."""
    fit = model(case, "network")
    return lambda: fit.predict(fit.lines(42 / case.rows).assign(**dict.fromkeys(case.names, 0.0)))


def comparison(case):
    return partial(kg.compare_models, [model(case, name) for name in ("matern", "wendland")])


def block_size(case):
    """About as many blocks as rows."""
    return [(10 / case.rows) ** 0.5] * 2 + [0.02]


def blocks(case):
    constants = dict.fromkeys(case.names, 0.0)
    return partial(model(case, "solid").predict_blocks, size=block_size(case), constants=constants)


def slices(case):
    return picture(case, "prediction", of="solid", new=case.holes.drop(columns="z"))


def picture(case, *kind, of="checked", **options):
    def work(fit):
        figure = fit.plot(*kind, **options)
        figure.savefig(io.BytesIO(), format="png", dpi=150)
        pyplot.close(figure)

    pyplot.switch_backend("agg")
    return partial(work, model(case, of))


def regressor(case):
    known, new = (table[[*XY, *case.names]] for table in (case.table, case.new))
    return lambda: KrigingRegressor(covariance=MATERN).fit(known, case.table.z).predict(new, return_std=True)


def random_field(case):
    sites = case.table[list(XY)]
    return lambda: kg.RandomField(sites, KNOWN).draw(0)


def scenario(case):
    sites = case.table[list(XY)]
    return lambda: kg.Scenario(sites, KNOWN, KNOWN, gain=kg.FractionalGain(RANGE, 0.5)).draw(0)


def study(case):
    sites = case.table[list(XY)]
    return lambda: kg.study(kg.Scenario(sites, KNOWN, KNOWN), runs=2, covariance=MATERN)


def theory(case):
    sites, targets = case.table[list(XY)], case.new[list(XY)]
    confounding = {"correlation": 0.5, "confounder_sd": 1, "response_noise": 0.3}

    def work():
        kg.theory.cameron_martin_path(sites, case.table.w1, KNOWN, nugget=0.1)
        kg.theory.estimate_microergodic(sites, case.table.z, kg.Matern(range=RANGE, smoothness=0.5))
        kg.theory.prediction_error(sites, targets, truth=KNOWN, assumed=kg.Matern(1, RANGE, 0.5), nugget=0.1)
        kg.theory.paciorek_bias(sites, case.table.w1, confounded=KNOWN, unconfounded=None, **confounding)

    return work
