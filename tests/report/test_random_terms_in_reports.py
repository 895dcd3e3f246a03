"""What the summary, the page and the plots show of groups, varying slopes and smooths."""

import naive
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

import kriglet as kg

MARKUP = ["<script>alert(1)</script>", "$x_{$", *"abcdef"]


@pytest.fixture(scope="module")
def table():
    table, rng = naive.survey(), np.random.default_rng(1)
    group, u = rng.integers(8, size=120), rng.uniform(-2, 2, 120)
    z = table["z"] + 2 * rng.normal(size=8)[group] + 3 * np.sin(5 * table["x"]) * table["w"] + u**2
    return table.assign(g=np.array(MARKUP)[group], u=u, full=z, year=table.index % 2)


@pytest.fixture(scope="module")
def fit(table, fit_fixed):
    return fit_fixed("full ~ varying(w) + s(u) + (1 | g)", table)


def text_of(fit):
    return " ".join(str(fit).split())


def drawn(fit, kind="effects", **options):
    ax = Figure().add_subplot()
    fit.plot(kind, ax, **options)
    return ax


def test_the_summary_says_what_each_term_found(fit):
    text, deviation = text_of(fit), fit.parameters.loc["(1 | g) variance", "estimate"] ** 0.5
    assert "Groups: 8 by g" in text and f"with a standard deviation of {deviation:.3g}" in text
    assert "The slope on w varies over space (p < 0.001)" in text and "against u bends (p < 0.001)" in text
    assert "Joint tests" not in text and "hardly tell" not in text and "too few" not in text
    assert "varies over space" in fit._repr_html_()


def test_terms_that_find_nothing_say_so(table, fit_fixed):
    # Each row has a twin at its site in the other group, so the groups cannot differ; and the response is a line in u.
    twins = pd.concat([table[:40].assign(g="a"), table[:40].assign(g="b")], ignore_index=True)
    text = text_of(fit_fixed("line ~ s(u) + (1 | g)", twins.assign(line=2 * twins["u"] + twins["x"] / 100)))
    assert "does not clearly bend (p = 1)" in text and "lower bound: the curve is a straight line" in text
    assert "show no difference in their level" in text and "(1 | g) has only 2 groups" in text


def test_groups_that_are_nearly_rows_are_confounded_with_the_nugget(table):
    twin = table[:1].assign(x=table["x"][0] + 0.001, z=table["z"][0] + 0.4)
    rows = pd.concat([table, twin]).assign(plot=lambda rows: rows.index)
    fit = kg.fit("z ~ w + (1 | plot)", rows, coords=("x", "y"), covariance=kg.Matern(1, 0.15, 1), check_scales=False)
    assert "can hardly tell (1 | plot) from the nugget" in text_of(fit)


def test_a_field_that_is_alike_only_within_sites_is_confounded_with_their_groups(table):
    rng, rows = np.random.default_rng(0), table.loc[np.repeat(range(30), 4)]
    rows = rows.assign(site=rows.index, z=rng.normal(size=30)[rows.index] + rng.normal(size=120))
    covariance = kg.Matern(range=0.005, smoothness=0.5)
    assert "(1 | site) from the spatial field" in text_of(
        kg.fit("z ~ (1 | site)", rows, coords=("x", "y"), covariance=covariance)
    )


def test_replicates_share_only_the_groups_that_cross_them(table, fit_fixed):
    fit = fit_fixed("full ~ (1 | g) + (1 | year:g)", table, replicate="year")
    assert "Replicates are independent, but for (1 | g)." in text_of(fit)


def test_the_page(fit, tmp_path):
    fit.report(tmp_path / "page.html")
    page = BeautifulSoup((tmp_path / "page.html").read_text(encoding="utf-8"), "html.parser")
    findings = page.select_one("#findings + ul").text
    assert len(page.select("#effects + .pictures img")) == 4 and not page("script")
    # A parabola has no slope to speak of.
    assert "with u" not in findings and "where u is" not in findings and "the overall slope is" in findings
    assert "keeps the other rows of its groups" in findings and "Biometrics 50" in page.text
    assert "was fixed in advance" in page.text and "(1 | g) with 8 groups" in page.text


def test_groups_are_drawn_in_order_with_their_names(fit):
    ax, effects = drawn(fit, term="g"), fit.effects("g").sort_values("mean")
    ax.figure.canvas.draw()
    intervals, dots = ax.collections
    np.testing.assert_allclose(np.array(intervals.get_segments())[:, :, 0], effects[["lower", "upper"]])
    np.testing.assert_allclose(dots.get_offsets()[:, 0], effects["mean"])
    assert [label.get_text()[:8] for label in ax.get_yticklabels()] == [name[:8] for name in effects.index]


def test_many_groups_are_ranked_and_not_named(table, fit_fixed):
    ax = drawn(fit_fixed("z ~ w + (1 | pair)", table.assign(pair=table.index // 2)))
    assert ax.get_ylabel() == "rank among 60 groups" and len(ax.get_yticks()) < 12


def test_the_maps_of_a_slope_and_the_curve_of_a_smooth(fit, table):
    slopes = fit.effects("varying(w)", new := table[["x", "y"]][:20])
    for kind, column in (("effects", "mean"), ("error", "se")):
        [dots] = drawn(fit, kind, term="varying(w)", new=new).collections
        np.testing.assert_allclose(dots.get_array(), slopes[column])
    np.testing.assert_allclose(drawn(fit, term="s(u)").lines[0].get_data(), fit.effects("s(u)")["mean"].reset_index().T)
    titles = [ax.get_title() for ax in fit.plot("effects").axes]
    assert titles == ["Slope on w", "Slope on w\nstandard error", "s(u)", "(1 | g)"]
    assert [ax.get_title() for ax in fit.plot().axes][-3:] == ["Slope on w", "s(u)", "(1 | g)"]
    with pytest.raises(kg.InputError, match="term must be one of"):
        drawn(fit)
    with pytest.raises(kg.InputError, match="Only a varying slope"):
        fit.plot("error", term="g")


def test_the_map_of_residuals_leaves_out_the_groups(table, fit_fixed):
    fit = fit_fixed("full ~ w + (1 | g)", table)
    expected = table["full"] - fit.design @ fit.coefficients["gls"] - fit.effects("g", table)["mean"]
    np.testing.assert_allclose(drawn(fit, "residuals").collections[0].get_array(), expected, atol=1e-6)


def test_a_site_with_several_rows_shows_their_mean(table, fit_fixed):
    rows = pd.concat([table[:30], table[:30].assign(z=table["z"] + 2)])
    np.testing.assert_allclose(drawn(fit_fixed("z ~ 1", rows), "data").collections[0].get_array(), table["z"][:30] + 1)


def test_a_lattice_without_positions_ranks_the_slopes_of_its_areas(table):
    chain = kg.Lattice(pd.DataFrame({"from": range(9), "to": range(1, 10)}))
    rows = table.assign(id=(10 * table["x"]).astype(int))
    fit = kg.fit("full ~ varying(w)", rows, coords="id", domain=chain, covariance=kg.CAR(1, 0.3), check_scales=False)
    ax, slopes = drawn(fit), fit.effects(new={"id": range(10)})["mean"].sort_values()
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], slopes)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(map(str, slopes.index))


def test_noise_that_grows_with_the_covariate_is_no_spatial_pattern(table, fit_fixed):
    rows = table.assign(x=table.index % 12 / 12, y=table.index // 12 / 10)
    signs = (-1) ** (rows.index % 12 + rows.index // 12)
    text = text_of(fit_fixed("z ~ varying(w)", rows.assign(z=rows["w"] * signs * 3)))
    assert "differs from site to site (p < 0.001), but with no spatial pattern" in text
