import json

import msgspec
import numpy as np
import pandas as pd
import pytest

from kriglet.errors import InputError, KrigletWarning
from kriglet.formula.observations import read_observations
from kriglet.storage import schema
from kriglet.storage.saved_design import loaded_design, saved_design


def nearest(values, times=1, *, state, rows):
    """A stand-in for a smoother: the fitted value at the nearest x."""
    if not state:
        state.update(x=rows.coordinates[:, 0], values=values, limit=np.inf)
    return times * state["values"][np.abs(rows.coordinates[:, :1] - state["x"]).argmin(axis=1)]


TRANSFORMS = {"nearest": nearest}
RICH = "log(z) ~ scale(a) * soil + C(zone, contr.sum) + poly(x, 2)"
RICH += " + cr(y, df=3, constraints='center') + bs(b) + wet + nearest(z)"


def read(formula, data, **options):
    return read_observations(formula, data, coords=("x", "y"), transforms=TRANSFORMS, **options)


def design_from_state(state, arrays, transforms):
    return loaded_design(schema.decode(state, arrays, schema.Design), transforms)


@pytest.fixture
def rich(sites):
    return read(RICH, sites.assign(wet=sites.index % 4 == 0), replicate="zone", error_variance="a")


def test_new_sites_use_the_fits_centring_knots_and_levels(rich):
    new = rich.info.new_sites(rich.table.iloc[[40, 7], ::-1].drop(columns="z"), TRANSFORMS)
    np.testing.assert_allclose(new.design, rich.design[[40, 7]], rtol=1e-13)
    np.testing.assert_array_equal(new.coordinates, rich.coordinates[[40, 7]])
    np.testing.assert_array_equal(new.replicate, rich.replicate[[40, 7]])
    assert new.index.tolist() == [140, 107]


def test_the_state_survives_strict_json(rich):
    state, arrays = schema.encode(saved_design(rich.info))
    loaded = design_from_state(json.loads(json.dumps(state, allow_nan=False)), arrays, TRANSFORMS)
    np.testing.assert_array_equal(loaded.new_sites(rich.table, TRANSFORMS).design, rich.design)
    for name in ("terms", "column_names", "response_name", "response_log", "replicate_labels", "new_columns"):
        assert getattr(loaded, name) == getattr(rich.info, name)


def test_a_damaged_state_is_refused(rich):
    state, arrays = schema.encode(saved_design(rich.info))
    damaged = [None, [], *({key: value for key, value in state.items() if key != absent} for absent in state)]
    damaged += [{**state, key: junk} for key in state for junk in (7, [[]], {"a": 1})]
    damaged += [
        {**state, part: {**state[part], key: junk}}
        for part in ("levels", "transforms")
        for key in state[part]
        for junk in (None, [], {"dict": []})
        if "nearest" not in key
    ]
    damaged += [{**state, "formula": formula} for formula in ("z ~ I(__import__('os'))", "z ~ I(a + 9**9**9)")]
    for attempt in damaged:
        with pytest.raises((InputError, msgspec.ValidationError)):
            design_from_state(attempt, arrays, TRANSFORMS)
    with pytest.raises(KeyError):
        design_from_state(state, {}, TRANSFORMS)


@pytest.mark.parametrize("missing", [[1], [0, 1, 2]])
def test_incomplete_new_rows_are_marked(missing, rich):
    table = rich.table.iloc[:3].copy()
    table.iloc[missing, table.columns.get_loc("soil")] = None
    new = rich.info.new_sites(table, TRANSFORMS)
    assert np.flatnonzero(~new.complete).tolist() == missing
    np.testing.assert_allclose(new.design, rich.design[:3][new.complete], rtol=1e-13)


@pytest.mark.parametrize("spell", [int, float, str, "{}.0".format])
def test_a_level_is_the_same_however_it_is_written(spell, sites):
    for fitted, new in [(sites.zone.map(spell), sites.zone), (sites.zone, sites.zone.map(spell))]:
        observations = read("z ~ C(zone)", sites.assign(zone=fitted))
        assert observations.info.column_names == ("Intercept", "C(zone)[T.2]", "C(zone)[T.10]")
        design = observations.info.new_sites(sites.assign(zone=new), {}).design
        np.testing.assert_array_equal(design[:, 1:].T, [sites.zone == 2, sites.zone == 10])


def test_an_unseen_level_is_named(sites):
    info = read("z ~ soil", sites).info
    with pytest.raises(InputError, match="level 'peat' in row 1, which the fit did not see"):
        info.new_sites({"x": [0, 0], "y": [0, 0], "soil": ["clay", "peat"]}, {})


def test_replicates_and_error_variances_of_new_sites(sites):
    sites["day"] = np.resize(pd.to_datetime(["2020-01-02", "2020-01-01"]), 60)
    info = read("z ~ 1", sites, replicate="day", error_variance="a").info
    new = info.new_sites({"x": 0, "y": 0, "day": ["2020-01-02", "2021-01-01", "2022-01-01", "2021-01-01"]}, {})
    assert (new.replicate.tolist(), new.error_variance) == ([1, -1, -2, -1], None)
    np.testing.assert_array_equal(info.new_sites(sites, {}).error_variance, sites["a"])
    with pytest.raises(InputError, match="no column 'day'"):
        info.new_sites(sites[["x", "y"]], {})


def test_splines_continue_beyond_the_data(sites):
    beyond = {"x": [0] * 3, "y": [0] * 3, "a": np.array([3.0, 4.0, 5.0])}
    cubic = read("z ~ bs(a, df=5)", sites)
    weights = np.linalg.lstsq(cubic.design, sites["a"] ** 3)[0]
    with pytest.warns(KrigletWarning, match="extrapolated as a polynomial in rows 0, 1 and 2"):
        np.testing.assert_allclose(cubic.info.new_sites(beyond, {}).design @ weights, beyond["a"] ** 3)
    natural = read("z ~ cr(a, df=4)", sites)
    weights = np.linalg.lstsq(natural.design, sites["a"])[0]
    np.testing.assert_allclose(natural.info.new_sites(beyond, {}).design @ weights, beyond["a"])


def test_extra_transforms_keep_a_state_for_each_call_and_need_no_column(sites):
    observations = read("z ~ nearest(log(a), 2) + scale(nearest(b))", sites)
    info = observations.info
    assert [term.kind for term in info.terms] == ["intercept", "smoothed", "smoothed"]
    assert info.new_columns == ("x", "y")
    np.testing.assert_allclose(observations.design[:, 1], 2 * np.log(sites["a"]))
    for table in (sites[["x", "y"]], sites.assign(a=np.nan)):
        np.testing.assert_array_equal(info.new_sites(table, TRANSFORMS).design, observations.design)
