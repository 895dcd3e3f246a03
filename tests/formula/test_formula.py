import formulaic
import numpy as np
import pandas as pd
import pytest

from kriglet.errors import InputError
from kriglet.formula.observations import read_observations


def read(formula, data):
    return read_observations(formula, data, coords=("x", "y"))


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "a * b + soil",
        "0 + soil:a + C(zone)",
        "soil * C(zone) - 1",
        "(a + b + x)**2 - a:x",
        "soil / a",
        "a %in% soil",
        "np.sqrt(a) + I(a*b) + {b**2 - 1} + log10(a):np.sin(2*np.pi*x/7)",
        "scale(a) + center(log(x)):soil",
        "bs(a, df=5) + poly(b, 3) + cr(x, df=3, constraints='center')",
        "bs(b, knots=[-0.5, 0.5], degree=2) + poly(a, 2, raw=True)",
        "C(soil, contr.treatment('loam')) + C(zone, contr.sum)",
        "C(soil, levels=['sand', 'clay', 'loam']) + C(zone, Helmert) + C(a > 1.5)",
        "C(soil, Treatment(reference='sand')) + C(zone, contrasts=contr.poly())",
        "C(soil, [[1, 0], [0, 1], [-1, -2]])",
        "`depth (m)` + log(`depth (m)`) + I(soil == 'clay') + np.where((a > 1.2) & (b < 0), a, 0)",
    ],
)
def test_the_design_is_formulaics(terms, sites):
    sites["depth (m)"] = sites["x"] + 1
    expected = formulaic.model_matrix(terms, sites, context={})
    observations = read(f"z ~ {terms}", sites)
    assert observations.info.column_names == tuple(expected.columns)
    np.testing.assert_allclose(observations.design, expected.to_numpy(float), rtol=1e-13, atol=1e-15)


def test_terms(sites):
    info = read("z ~ sqrt(a) + soil + bs(x, df=4) + I(a*b) + b:soil", sites).info
    assert [(term.name, term.columns, term.variables, term.kind) for term in info.terms] == [
        ("Intercept", (0,), set(), "intercept"),
        ("sqrt(a)", (1,), {"a"}, "numeric"),
        ("soil", (2, 3), {"soil"}, "factor"),
        ("bs(x, df=4)", (4, 5, 6, 7), {"x"}, "spline"),
        ("I(a * b)", (8,), {"a", "b"}, "numeric"),
        ("b:soil", (9, 10, 11), {"b", "soil"}, "interaction"),
    ]


def test_no_terms(sites):
    assert read("z ~ 0", sites).design.shape == (60, 0)


@pytest.mark.parametrize("name", ["scale", "log", "C", "np", "yield", "class", "dist.m", "\N{MICRO SIGN}g"])
def test_awkward_column_names(name, sites):
    design = read(f"z ~ {name} + scale(log({name})) + C(zone)", sites.rename(columns={"a": name})).design
    logs = np.log(sites["a"])
    np.testing.assert_allclose(design[:, 1:3].T, [sites["a"], (logs - logs.mean()) / logs.std()])


@pytest.mark.parametrize("name", ["1", "0", "2020", "1.5", ".", "a:b", "a ~ b", "a | b", "x^2", "it's", "#", "(", "f0"])
def test_any_name_works_in_backticks(name, sites):
    data = sites.rename(columns={"a": name})
    observations = read(f"z ~ `{name}` * b + log(`{name}`)", data)
    assert observations.info.column_names == ("Intercept", name, "b", f"log(`{name}`)", f"{name}:b")
    np.testing.assert_allclose(observations.design[:, 1:].T, [sites.a, sites.b, np.log(sites.a), sites.a * sites.b])
    np.testing.assert_array_equal(read(f"`{name}` ~ b", data).response, sites.a)
    np.testing.assert_array_equal(read(f"z - `{name}` ~ b", data).response, sites.z - sites.a)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("z - a", lambda s: s.z - s.a),
        ("z + a", lambda s: s.z + s.a),
        ("z - 1", lambda s: s.z - 1),
        ("log(z) - log(a)", lambda s: np.log(s.z / s.a)),
        ("z**2", lambda s: s.z * s.z),
        ("-z^2", lambda s: -(s.z * s.z)),
        ("100*z/a", lambda s: 100 * s.z / s.a),
        ("1/z", lambda s: 1 / s.z),
        ("{z - a} /\n 2", lambda s: (s.z - s.a) / 2),
        ("z > 1", lambda s: s.z > 1),
        ("z - depth.1", lambda s: s.z - s.x),
    ],
)
def test_the_left_side_is_arithmetic(response, expected, sites):
    np.testing.assert_allclose(read(f"{response} ~ b", sites.assign(**{"depth.1": sites.x})).response, expected(sites))


@pytest.mark.parametrize("truth", ["wet", "I(wet)", "I(b > 0)", "{!b <= 0}", "where(b > 0, True, False)"])
@pytest.mark.parametrize("terms", ["{}", "{}:a", "0 + {}", "0 + {} + soil", "{}:soil", "{} * a", "{} / a", "{}:bs(a)"])
def test_a_truth_value_is_a_factor(terms, truth, sites):
    sites["wet"] = sites["b"] > 0
    observations = read(f"z ~ {terms.format(truth)}", sites)
    expected = formulaic.model_matrix(terms.format("C(wet)"), sites)
    np.testing.assert_allclose(observations.design, expected, atol=1e-15)
    new = observations.info.new_sites(sites.astype({"wet": int})[sites["wet"]], {})
    np.testing.assert_allclose(new.design, expected[sites["wet"]], atol=1e-15)


def test_the_names_and_new_values_of_a_truth_value(sites):
    info = read("z ~ wet / a", sites.assign(wet=sites["b"] > 0)).info
    assert info.column_names == ("Intercept", "wet", "wet[False]:a", "wet[True]:a")
    with pytest.raises(InputError, match=r"wet must be true or false .* is 2 in row 100"):
        info.new_sites(sites.assign(wet=2), {})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Westwood", "West Wood"),
        ("Wash", "Wash."),
        ("plot 1", "plot1"),
        ("Maße", "Masse"),
        ("area²", "area2"),
        ("1", "1,000"),
    ],
)
def test_labels_that_differ_in_more_than_case_stay_apart(one, other, sites):
    sites["town"] = np.resize([one, other, other], 60)
    observations = read_observations("z ~ 0 + C(town)", sites, coords=("x", "y"), replicate="town")
    assert sorted(observations.design.sum(axis=0)) == sorted(np.bincount(observations.replicate)) == [20, 40]
    assert observations.info.learned.spellings == {}


def test_merged_labels_are_recorded(sites):
    sites.loc[[100, 102], "soil"] = ["Clay", "SAND"]
    assert read("z ~ soil", sites).info.learned.spellings == {"soil": {"Clay": "clay", "SAND": "sand"}}
    assert read("z ~ I(soil == 'clay')", sites).info.learned.spellings == {"soil": {"Clay": "clay"}}


def test_backticked_names_that_begin_alike(sites):
    data = sites.rename(columns={"a": "a b c", "b": "a b"})
    np.testing.assert_array_equal(read("z ~ I(`a b c` + `a b`)", data).design[:, 1], sites["a"] + sites["b"])


def test_integers_do_not_overflow(sites):
    sites["n"] = (sites["a"] * 1e9).astype("int32")
    sites["m"] = (sites["x"] + 20).astype("int8")
    design = read("z ~ I(n**3) + n:m + I(m**-1)", sites).design
    n, m = sites["n"].astype(float), sites["m"].astype(float)
    np.testing.assert_allclose(design[:, 1:].T, [n**3, 1 / m, n * m])


def test_nullable_and_categorical_types(sites):
    sites["wet"] = sites["b"] > 0
    typed = sites.convert_dtypes()
    typed.loc[100, "wet"] = typed.loc[101, "zone"] = typed.loc[102, "a"] = pd.NA
    typed["soil"] = pd.Categorical(sites["soil"], categories=["peat", "sand", "loam", "clay"])
    observations = read("z ~ wet + a + C(zone) + soil", typed)
    names = ("Intercept", "wet", "a", "C(zone)[T.2]", "C(zone)[T.10]", "soil[T.loam]", "soil[T.clay]")
    assert observations.info.column_names == names
    assert observations.info.terms[1].kind == "factor"
    s = sites.iloc[3:]
    expected = [s.wet, s.a, s.zone == 2, s.zone == 10, s.soil == "loam", s.soil == "clay"]
    np.testing.assert_array_equal(observations.design[:, 1:].T, expected)


def test_a_natural_spline_beside_an_intercept_spans_what_it_should(sites):
    design = read("z ~ cr(a, df=4)", sites).design
    full = formulaic.model_matrix("0 + cr(a, df=4)", sites)
    assert design.shape[1] == np.linalg.matrix_rank(np.hstack([design, full])) == 4


@pytest.mark.parametrize("response", ["log(z)", "np.log10(z)", "log2(2 + z)", "log1p(z)", "I(log(z - 0.001))"])
def test_a_logarithm_can_be_undone(response, sites):
    observations = read(f"{response} ~ 1", sites)
    factor, shift = observations.info.response_log
    np.testing.assert_allclose(np.exp(factor * observations.response) - shift, sites["z"])


@pytest.mark.parametrize("response", ["z", "sqrt(z)", "log(z / a)", "I(log(z) + 1)", "log(z) - log(a)", "-log(z)"])
def test_other_responses_are_not_logarithms(response, sites):
    assert read(f"{response} ~ 1", sites).info.response_log is None


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "no response"),
        ("a + b", "no response"),
        ("~ a", "no response"),
        ("z, a ~ b", "one number for each row"),
        ("z:a ~ b", "Cannot read"),
        ("2020 ~ a", "write `2020`"),
        ("z # - a ~ b", "Cannot read"),
        ("z ~ 2020", "backticks"),
        ("z ~ 'a'", "backticks"),
        ("z ~ 1/a", "inside I"),
        ("z ~ a*0", "inside I"),
        ("z ~ a^2", r"I\(dist\*\*2\)"),
        ("z ~ b + log(a)**2", r"I\(dist\*\*2\)"),
        ("z ~ (a - 1)", "outside any brackets"),
        ("z ~ I(1 < a < 1.5)", "chains comparisons"),
        ("z ~ I(~a > 1.5)", "a must be true or false"),
        ("z ~ I(log(b) & a > 1.5)", "undefined"),
        ("z ~ where(log(b), a, 0)", "undefined"),
        ("z ~ `log(a)` + log(a)", "both a column and a calculation"),
        ("z ~ a +", "Cannot read"),
        ("z ~ a ~ b", "Cannot read"),
        ("z ~ log(a", "Cannot read"),
        ("z ~ (]a", "Cannot read"),
        ("z ~ a b", "Cannot read"),
        ("z ~ .", "Name the terms"),
        ("z ~ 2:a", "inside I"),
        ("z ~ sqr(a)", "Did you mean 'sqrt'"),
        ("z ~ log(a, b)", "takes 1 unnamed argument"),
        ("z ~ log(soil)", "'soil' must hold numbers, but has 'clay' in row 100"),
        ("z ~ I(soil == 'caly')", "zero in every row"),
        ("z ~ log(bs(a))", "one number for each row"),
        ("z ~ bs(a, df=1)", "Cannot compute"),
        ("z ~ bs(a, df=1000000000)", "df must be"),
        ("z ~ poly(a, 1000000000)", "degree must be"),
        ("z ~ poly(zone, 3)", "more distinct values"),
        ("z ~ C(soil, levels=['clay', 'loam'])", "level 'sand'"),
        ("z ~ C(soil, contr.treatment('peat'))", "reference level"),
        ("z ~ C(a > 0)", "only the level True"),
        ("z ~ I(a + 9**9**9)", "infinite"),
        ("z ~ I(a + 'text' * 1000000000000)", "one number for each row"),
        ("z ~ (a + b)**99", "whole power"),
        ("z ~ " + "*".join(f"v{i}" for i in range(40)), "more than 2,000 terms"),
        ("z ~ I(" + "-" * 5000 + "a)", "Cannot read|too deeply"),
        ("z ~ I(a.sum())", "not allowed"),
        ("z ~ I(a[0])", "not allowed"),
        ("z ~ np.load('file')", "not allowed"),
        ("z ~ I([v for v in a])", "Cannot read"),
        ("z ~ scale(a, _state=1)", "not allowed"),
        ("print('ran') ~ a", "not allowed"),
    ],
    ids=lambda value: value[:30],
)
def test_formulas_that_are_refused(formula, message, sites):
    with pytest.raises(InputError, match=message):
        read(formula, sites)
