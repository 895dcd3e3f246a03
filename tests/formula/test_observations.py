import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kriglet.errors import InputError
from kriglet.formula import design, identifiability
from kriglet.formula.observations import read_observations


def read(formula, data, **options):
    return read_observations(formula, data, coords=("x", "y"), **options)


def test_incomplete_rows_are_dropped_before_anything_is_learned(sites):
    sites.index = np.repeat(np.arange(30), 2)
    sites.iloc[[0, 5], sites.columns.get_loc("z")] = np.nan
    sites.iloc[[5, 9], sites.columns.get_loc("x")] = np.nan
    sites.iloc[3, sites.columns.get_loc("b")] = np.nan
    observations = read("z ~ center(a)", sites)
    kept = sites.iloc[np.delete(np.arange(60), [0, 5, 9])]
    assert (observations.dropped, observations.dropped_count) == ({"z": 2, "x": 2}, 3)
    np.testing.assert_array_equal(observations.coordinates, kept[["x", "y"]])
    np.testing.assert_array_equal(observations.response, kept["z"])
    np.testing.assert_allclose(observations.design[:, 1], kept["a"] - kept["a"].mean())
    assert observations.describe_rows([0, 4]) == "rows 0 and 3"


def test_replicates_and_error_variances(sites):
    observations = read("z ~ 1", sites, replicate="zone", error_variance="a")
    assert observations.info.replicate_labels == (1, 2, 10)
    assert observations.replicate[:5].tolist() == [2, 1, 1, 0, 0]
    np.testing.assert_array_equal(observations.error_variance, sites["a"])
    with pytest.raises(InputError, match="'b' is negative in rows"):
        read("z ~ 1", sites, error_variance="b")


@pytest.mark.parametrize(
    ("column", "value", "formula", "message"),
    [
        ("a", np.inf, "z ~ a", "'a' is infinite in {}"),
        ("x", -np.inf, "z ~ a", "'x' is infinite in {}"),
        ("z", 0.0, "log(z) ~ a", r"log\(z\) is infinite or undefined in {}: column 'z' is 0"),
        ("a", -1.0, "z ~ scale(log(a))", r"log\(a\) is infinite or undefined in {}: column 'a' is -1"),
        ("a", "<0.5", "z ~ a", r"'a' must hold numbers, but has '<0.5' in {}.*C\(a\)"),
        ("z", "lost", "z ~ a", "'z' must hold numbers, but has 'lost' in {}"),
    ],
)
def test_a_bad_value_is_located(column, value, formula, message, sites, tmp_path):
    sites[column] = sites[column].astype(object)
    sites.loc[107, column] = value
    sites.to_csv(tmp_path / "sites.csv")
    for source, place in [(sites, "row 107"), (tmp_path / "sites.csv", "line 9")]:
        with pytest.raises(InputError, match=message.format(place)):
            read(formula, source)


@pytest.mark.parametrize(
    ("labels", "levels"), [(["1", "2", "3a"], "2 3a"), (["1.1", "1.10", "1.2"], "1.10 1.2"), (["1", "1.0", "2"], "2")]
)
def test_c_makes_a_factor_of_any_labels(labels, levels, sites, tmp_path):
    sites.assign(plot=np.resize(labels, 60)).to_csv(tmp_path / "sites.csv")
    names = read("z ~ C(plot)", tmp_path / "sites.csv").info.column_names
    assert names[1:] == tuple(f"C(plot)[T.{level}]" for level in levels.split())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("same ~ a", "response same is constant"),
        ("I(2*a - b) ~ a + b + x", "exactly explained by a and b:"),
        ("z ~ a + x + b + I(a + 3*b)", r"I\(a \+ 3 \* b\) is a combination of a and b\."),
        ("z ~ a + same", "same is constant, and so a combination of Intercept"),
        ("z ~ I(x + 5e6) + I(x / 1000)", r"I\(x / 1000\) is a combination of Intercept and I\(x \+ 5000000.0\)"),
        ("z ~ C(x)", "60 rows for 60 coefficients"),
        ("z ~ absent", "None of the 60 rows is complete: 60 lack 'absent'"),
        ("z ~ day", "'day' must hold numbers"),
    ],
)
def test_models_that_cannot_be_estimated(formula, message, sites):
    with pytest.raises(InputError, match=message):
        read(formula, sites.assign(same=0.1, absent=np.nan, day=pd.date_range("2020-01-01", periods=60)))


@given(st.integers(-100, 100), st.integers(-8, 8), st.sampled_from([0, 5e6]))
def test_collinearity_does_not_depend_on_units_or_origin(covariate_power, response_power, offset):
    x, y, z = np.random.default_rng(0).uniform(-100, 100, (3, 50))
    data = {"x": (x + offset) * 10.0**covariate_power, "y": y + offset, "z": (z + offset) * 10.0**response_power}
    read("z ~ x * y + I(y**2)", data)
    with pytest.raises(InputError, match="collinear"):
        read("z ~ x + y + I(y / 3 + 1)", data)


def test_a_huge_factor_is_refused_before_it_is_built():
    values = np.arange(30_000.0)
    with pytest.raises(InputError, match=r"C\(x\) needs 30,000"):
        read("y ~ C(x)", {"x": values, "y": values})


def test_blocks_of_rows_change_nothing(sites, monkeypatch):
    whole = read("z ~ soil * a + bs(b)", sites).design
    monkeypatch.setattr(design, "_CELLS_PER_BLOCK", 200)
    monkeypatch.setattr(identifiability, "_CELLS_PER_BLOCK", 1)
    np.testing.assert_array_equal(read("z ~ soil * a + bs(b)", sites).design, whole)
    with pytest.raises(InputError, match="collinear"):
        read("z ~ a + I(2 * a)", sites)


@pytest.mark.parametrize("coords", [None, (), ("x", "x"), ("x", "y", "a", "b"), (0, 1), np.ones((60, 2))])
def test_bad_coords(coords, sites):
    with pytest.raises(InputError, match="coords"):
        read_observations("z ~ 1", sites, coords=coords)


def test_meuse_from_its_file(real_data, meuse):
    observations = read("log(zinc) ~ sqrt(dist) + om", real_data / "meuse" / "meuse.csv")
    assert observations.dropped == {"om": 2}
    np.testing.assert_array_equal(observations.response, np.log(meuse.dropna(subset="om")["zinc"]))


def test_labels_that_look_alike(sites):
    accents = np.resize(["for\u00eat", "fore\u0302t", "pr\u00e9"], 60)
    assert read("z ~ cover", sites.assign(cover=accents)).design.shape == (60, 2)


@pytest.mark.parametrize("slip", ["Sand", "SAND", " sand\t", "\ufeffsand"])
def test_a_slip_in_a_label_gives_the_clean_result(slip, sites):
    clean = read("z ~ soil", sites, replicate="soil")
    sites.loc[102, "soil"] = slip
    typed = read("z ~ soil", sites, replicate="soil")
    assert typed.info.column_names == clean.info.column_names
    for each in typed, clean.info.new_sites(sites, {}):
        np.testing.assert_array_equal(each.design, clean.design)
        np.testing.assert_array_equal(each.replicate, clean.replicate)


def test_codes_that_differ_in_case_are_kept_apart_only_on_request(sites):
    sites["gene"] = np.resize(["AA", "Aa", "aa"], 60)
    for formula, replicate in ("z ~ gene", None), ("z ~ 1", "gene"):
        with pytest.raises(InputError, match="'AA' in row 100 and 'Aa' in row 101"):
            read(formula, sites, replicate=replicate)
    assert read("z ~ C(gene, levels=['aa', 'Aa', 'AA'])", sites).design.sum(axis=0).tolist() == [60, 20, 20]
    assert read("z ~ gene", sites.astype({"gene": "category"})).design.sum(axis=0).tolist() == [60, 20, 20]
    with pytest.raises(InputError, match="did not see"):
        read("z ~ gene", sites[sites["gene"] == "AA"].assign(gene=["AA", "BB"] * 10)).info.new_sites(sites, {})


def test_negatives_in_brackets_are_no_factor(sites):
    with pytest.raises(InputError, match="'b' must hold numbers"):
        read("z ~ b", sites.assign(b=sites["a"].map("({:.2f})".format)))


def test_a_missing_mark_in_a_categorical_coordinate_is_not_passed_on(sites):
    with pytest.raises(InputError, match="'x' has no number in row 100"):
        read("z ~ 1", sites.assign(x=pd.Categorical(["NA"] + ["1.5"] * 59)))
