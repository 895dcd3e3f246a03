import json

import numpy as np
import pandas as pd
import pytest

from kriglet.errors import InputError
from kriglet.formula.design import build_design
from kriglet.formula.evaluation import Evaluator, Learned
from kriglet.formula.functions import Rows
from kriglet.formula.observations import read_observations
from kriglet.formula.parsing import parse_formula
from kriglet.storage import schema
from kriglet.storage.saved_design import loaded_design, saved_design


def built(terms, table, learned=None, fitting=True):
    rows = Rows(np.zeros((len(table), 1)), np.zeros(len(table), dtype=np.intp), ("x",))
    return build_design(parse_formula(f"z ~ {terms}"), Evaluator(table, rows, {}, learned or Learned(), fitting))


def labels_of(term):
    return [term.levels[code] if code >= 0 else None for code in term.codes]


@pytest.mark.parametrize(
    ("terms", "fixed", "random"),
    [
        ("a + (1|soil) + (1 | C(zone))", ["Intercept", "a"], ["(1 | soil)", "(1 | zone)"]),
        ("0 + (1 | soil/zone) + (1 | soil) + (1 | zone:soil)", [], ["(1 | soil)", "(1 | soil:zone)"]),
        ("(1 + a || soil) - 1", [], ["(1 | soil)", "(0 + a | soil)"]),
        ("(a || soil)", ["Intercept"], ["(1 | soil)", "(0 + a | soil)"]),
        ("(a - 1 | soil) + (0 + {a*b} | zone)", ["Intercept"], ["(0 + a | soil)", "(0 + {a * b} | zone)"]),
        ("zone + (1 | zone)", ["Intercept", "zone"], ["(1 | zone)"]),
        ("soil + (0 + a | soil)", ["Intercept", "soil[T.loam]", "soil[T.sand]"], ["(0 + a | soil)"]),
        ("(1 | floor(x / 10))", ["Intercept"], ["(1 | floor(x / 10))"]),
        ("a:b + varying(a) + s(b, k=5) + b", ["Intercept", "a", "b", "a:b"], ["varying(a)", "s(b)"]),
        ("varying(a) + s(a) + offset(b)", ["Intercept", "a"], ["varying(a)", "s(a)"]),
        ("I(a*b) + varying(a*b)", ["Intercept", "I(a * b)"], ["varying(I(a * b))"]),
        ("`a | b` + s(`a | b`) + (1 | `1`)", ["Intercept", "a | b"], ["s(`a | b`)", "(1 | `1`)"]),
        ("s + offset + s(s)", ["Intercept", "s", "offset"], ["s(s)"]),
    ],
)
def test_names(terms, fixed, random, sites):
    table = sites.assign(**{"a | b": sites.a, "1": sites.soil, "s": sites.a, "offset": sites.b})
    design = built(terms, table)
    assert (list(design.column_names), [term.name for term in design.random]) == (fixed, random)
    parsed = parse_formula(f"z ~ {terms}")
    again = parse_formula(f"z ~ {' + '.join(parsed.other_terms)}")
    assert (again.random, again.offsets) == (parsed.random, parsed.offsets)


def test_values(sites):
    design = built("soil + (0 + log(a) | soil:zone) + varying(a^2) + s(b, k=7) + offset(log(x)) + offset(-y)", sites)
    slope, varying, smooth = design.random
    assert labels_of(slope) == (sites.soil + ":" + sites.zone.astype(str)).tolist()
    assert [(term.kind, term.variables, term.fixed_column, term.basis_size) for term in design.random] == [
        ("group", {"a", "soil", "zone"}, None, None),
        ("varying", {"a"}, 3, None),
        ("smooth", {"b"}, 4, 7),
    ]
    np.testing.assert_allclose([term.multiplier for term in design.random], [np.log(sites.a), sites.a**2, sites.b])
    np.testing.assert_array_equal(design.matrix[:, 3:].T, [varying.multiplier, smooth.multiplier])
    np.testing.assert_allclose(design.offset, np.log(sites.x) - sites.y)
    assert built("a", sites).offset.tolist() == [0] * 60


def test_new_sites_of_a_saved_model(sites):
    terms = "zone + (1 | soil/zone) + varying(scale(a)) + offset(b)"
    fitted = sites[(sites.soil != "sand") | (sites.zone != 10)]
    state, arrays = schema.encode(saved_design(read_observations(f"z ~ {terms}", fitted, coords=("x", "y")).info))
    info = loaded_design(schema.decode(json.loads(json.dumps(state)), arrays, schema.Design), {})
    assert set(info.new_columns) == {"x", "y", "zone", "a", "b"}
    assert info.group_columns == ("soil",)
    assert {"soil", "zone"} & set(info.label_columns) == {"soil"}

    soils = ["Clay", "peat", "silt", "PEAT", "sand", "sand", "clay", "peat"]
    new = pd.DataFrame({"soil": soils, "zone": [2.0, 1, 1, 1, 10, 10, 7, 2], "a": 1.0, "b": 3.0})
    design = built(terms, new, info.learned, fitting=False)
    soil, plot, varying = design.random
    assert labels_of(soil) == ["clay", None, None, None, "sand", "sand", "clay", None]
    assert labels_of(plot) == ["clay:2"] + [None] * 7
    assert pd.factorize(soil.codes)[0].tolist() == [0, 1, 2, 1, 3, 3, 0, 1]
    assert pd.factorize(plot.codes)[0].tolist() == [0, 1, 2, 1, 3, 3, 4, 5]
    np.testing.assert_allclose(varying.multiplier, (1 - fitted.a.mean()) / fitted.a.std())
    assert design.offset.tolist() == [3] * 8


def test_labels_of_groups_stay_as_a_file_spells_them(sites, tmp_path):
    sites.assign(plot=np.resize(["1.1", "1.10", "1.2"], 60)).to_csv(tmp_path / "sites.csv")
    table = read_observations("z ~ (1 | plot)", tmp_path / "sites.csv", coords=("x", "y")).table
    assert built("(1 | plot)", table).random[0].levels == ("1.1", "1.10", "1.2")


def test_colons_in_labels_do_not_merge_groups():
    table = pd.DataFrame({"a": ["p:q", "p"] * 2, "b": ["r", "q:r"] * 2})
    assert built("(1 | a:b)", table).random[0].codes.tolist() == [1, 0, 1, 0]


def test_many_groups_need_no_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(size, size=100_000) for name, size in [("a", 6_000), ("b", 2), ("c", 2)]})
    design = built("(1 | a/b/c)", table)
    assert design.matrix.shape == (100_000, 1)
    for depth, term in enumerate(design.random, 1):
        np.testing.assert_array_equal(term.codes, table.groupby(list("abc"[:depth])).ngroup())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("z ~ (1 + a | soil)", r"\(1 \| soil\) \+ \(0 \+ a \| soil\)"),
        ("z ~ (a | soil)", "Correlated"),
        ("z ~ (0 + a + b | soil)", "Correlated"),
        ("z ~ (1 | same)", "only the group '5'"),
        ("z ~ (1 | x)", "a group for every row"),
        ("z ~ (1 | soil/same)", "the same groups"),
        ("z ~ soil + (1 | soil)", "already gives each group"),
        ("z ~ a:C(zone) + (0 + a | zone)", "already gives each group"),
        ("z ~ (0 + soil | zone)", "is a factor"),
        ("z ~ (0 + a:b | zone)", "one covariate"),
        ("z ~ (0 | soil)", "needs an intercept or a slope"),
        ("z ~ (1 | 1)", "a column after it"),
        ("z ~ ( | soil)", "Write a term for groups"),
        ("z ~ (1 | soil", "brackets do not match"),
        ("z ~ a + 1 | soil", "brackets of its own"),
        ("z ~ (1 | soil | zone)", "one bar"),
        ("z ~ varying(same)", "same is constant"),
        ("z ~ s(same)", "same is constant"),
        ("z ~ varying(soil)", "is a factor"),
        ("z ~ s(C(zone))", "is a factor"),
        ("z ~ varying(a > 1.5)", "truth value"),
        ("z ~ varying(bs(a))", "several columns"),
        ("z ~ varying(1)", "must use a column"),
        ("z ~ s(zone)", "at least 4 distinct values, but zone has 3"),
        ("z ~ s(a, k=61)", "smaller k"),
        ("z ~ s(a, k=2.5)", "whole number"),
        ("z ~ s(a) + s(a, k=5)", "twice"),
        ("z ~ s(x, y)", "one covariate"),
        ("z ~ s(a, by=soil)", "one covariate"),
        ("z ~ offset(soil)", "must hold numbers"),
        ("z ~ offset(log(b))", "undefined"),
        ("z ~ a * (1 | soil)", "part of an interaction"),
        ("z ~ s(a):soil", "part of an interaction"),
        ("z ~ offset(a):b", "part of an interaction"),
        ("z ~ (0 + s(a) | soil)", "part of a term for groups"),
        ("z ~ log(varying(a))", "by itself"),
        ("z ~ varying(s(a))", "by itself"),
        ("z - offset(a) ~ b", "right side"),
        ("z + (1 | zone) ~ b", "right side"),
    ],
)
def test_terms_that_are_refused(formula, message, sites):
    with pytest.raises(InputError, match=message):
        read_observations(formula, sites.assign(same=5), coords=("x", "y"))
