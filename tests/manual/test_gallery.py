"""The gallery's pages run, find the truth of their simulations, and quote what they find."""

import pytest
from gallery import GALLERY, STUDIES, TABLE_HEAD, run


def width(answer):
    return answer.upper - answer.lower


def soil(slope, mean, hectares, naive_hectares, covered):
    assert width(mean) < 0.25 * mean.truth
    assert naive_hectares.estimate < hectares.estimate
    assert 0.9 < covered.estimate < 0.99


def disease_map(ratio, raw_error, fitted_error, covered, rightly_flagged):
    assert ratio.lower > 1
    assert fitted_error.estimate < 0.7 * raw_error.estimate
    assert 0.9 < covered.estimate < 0.995
    assert rightly_flagged.estimate > 0.85


def survey_index(*answers):
    *years, fall = answers
    assert all(year.upper < 3 * year.lower for year in years)
    assert fall.lower > 0


def climate_stations(lapse, region, plain_mean, gap_error, station_error, covered):
    assert width(lapse) < 2
    assert width(region) < 1 < plain_mean.estimate - region.truth
    assert gap_error.estimate < 0.6 * station_error.estimate
    assert 0.9 < covered.estimate < 0.99


def drill_holes(dip, bearing, metal, ore_blocks, covered):
    assert width(dip) < 5 and width(bearing) < 15
    assert width(metal) < 0.1 * metal.truth
    assert ore_blocks.estimate == pytest.approx(ore_blocks.truth, rel=0.1)
    assert 0.9 < covered.estimate < 0.99


@pytest.mark.long
@pytest.mark.parametrize(
    ("study", "check"),
    list(zip(STUDIES, (soil, disease_map, survey_index, climate_stations, drill_holes), strict=True)),
)
def test_a_study_finds_the_truth(study, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers, _ = run(study)
    check(*answers)

    rows = (GALLERY / f"{study}.md").read_text("utf-8").partition(TABLE_HEAD)[2].splitlines()
    for answer, row in zip(answers, rows, strict=True):
        if answer.lower is None:
            slack = 0.1 * abs(answer.estimate)
        else:
            # Among so many 95% intervals some must miss, so the truth may be three standard errors off.
            assert answer.lower - width(answer) / 4 < answer.truth < answer.upper + width(answer) / 4, answer
            slack = width(answer) / 4
        quoted = float(row.split("|")[2])
        assert quoted == pytest.approx(answer.estimate, abs=slack), "Run studies/make_gallery.py."
