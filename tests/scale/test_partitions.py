from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import kriglet as kg
from kriglet.maps.in_parts import predict_part
from kriglet.prediction.table import Predictor

OPTIONS = {"coords": ("x", "y"), "replicate": "year", "covariance": kg.Matern(smoothness=1), "check_scales": False}


@pytest.fixture(scope="module")
def table(pixels):
    return pixels[:240]


@pytest.fixture(scope="module")
def fit(table):
    return kg.fit("z ~ w", table, **OPTIONS)


@pytest.fixture
def folder(table, tmp_path):
    table.to_parquet(tmp_path / "sites", partition_cols=["year"], index=False)
    (tmp_path / "sites" / "_SUCCESS").touch()
    return tmp_path / "sites"


def test_a_folder_is_one_table(fit, folder):
    pd.testing.assert_frame_equal(kg.fit("z ~ w", folder, **OPTIONS).coefficients, fit.coefficients, rtol=1e-6)


def test_files_may_hold_their_keys_as_polars_writes_them(fit, table, tmp_path):
    for year, part in table.groupby("year"):
        (folder := tmp_path / "sites" / f"year={year}").mkdir(parents=True)
        part.to_parquet(folder / "0.parquet")
    assert kg.fit("z ~ w + year", tmp_path / "sites", **OPTIONS).coefficients.index[-1] == "year"
    assert fit.predict(tmp_path / "sites", output=tmp_path / "out") == 240


def test_a_missing_key_is_a_missing_value(fit, table, tmp_path):
    table.assign(year=table["year"].astype("Int64").mask(table.index < 7)).to_parquet(
        tmp_path / "sites", partition_cols=["year"]
    )
    assert fit.predict(tmp_path / "sites")["mean"].count() == 233
    assert fit.predict(tmp_path / "sites", output=tmp_path / "out") == 233


@pytest.mark.parametrize("first", ["float32", "int64"])
def test_the_first_file_does_not_decide_the_types(first, fit, table, tmp_path):
    parts = [table[:100].astype({"w": first}), table[100:]]
    for k, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{k}.parquet")
    pd.testing.assert_frame_equal(fit.predict(tmp_path), fit.predict(pd.concat(parts)), check_exact=True)


def test_dates_in_paths_name_the_same_replicates(table, tmp_path):
    dated = table.assign(year=pd.to_datetime(table["year"].astype(str))).sort_values("year", ignore_index=True)
    dated.to_parquet(tmp_path / "sites", partition_cols=["year"])
    fit = kg.fit("z ~ w", dated, **OPTIONS)
    pd.testing.assert_frame_equal(fit.predict(tmp_path / "sites"), fit.predict(dated))


def test_each_file_gets_a_namesake(fit, folder, tmp_path):
    assert fit.predict(folder, threshold=1, output=tmp_path / "out") == 240
    names = [{each.relative_to(root) for each in root.rglob("*.parquet")} for root in (folder, tmp_path / "out")]
    assert names[0] == names[1]
    written, sites = pd.read_parquet(tmp_path / "out"), pd.read_parquet(folder)
    expected = pd.concat([sites, fit.predict(sites), fit.exceedance(sites, 1)], axis=1)
    pd.testing.assert_frame_equal(written, expected, check_like=True)


@pytest.mark.parametrize("name", ["000000_0", "part.0.parq"])
def test_the_output_is_parquet_whatever_the_files_are_called(name, fit, table, tmp_path):
    (tmp_path / "sites").mkdir()
    table[:5].to_parquet(tmp_path / "sites" / name)
    fit.predict(tmp_path / "sites", output=tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out" / f"{name}.parquet")["mean"].count() == 5


def test_a_warning_is_given_once_for_all_files(fit, table, tmp_path):
    table.assign(year=table["year"] + 4).to_parquet(tmp_path / "sites", partition_cols=["year"])
    with pytest.warns(kg.KrigletWarning, match="160 new rows") as caught:
        fit.predict(tmp_path / "sites", output=tmp_path / "out")
    assert len(caught) == 1


def test_each_of_a_workers_threads_catches_its_own_warnings(table):
    fit = kg.fit("z ~ bs(w, df=4)", table, **OPTIONS)
    predictor = Predictor(fit._model, fit._estimate, "observation", "model")
    parts = [table.assign(w=table["w"] + k % 2) for k in range(16)]
    with ThreadPoolExecutor(4) as threads:
        tallies = [tally for _, tally in threads.map(predict_part, [predictor] * 16, parts)]
    assert [len(tally.caught) for tally in tallies] == [0, 1] * 8


def test_a_bad_file_is_named_and_nothing_is_left(fit, table, folder, tmp_path):
    table.drop(columns=["w", "year"]).to_parquet(folder / "year=1993" / "short.parquet")
    with pytest.raises(kg.InputError, match=r"short\.parquet.*'w'"):
        fit.predict(folder, output=tmp_path / "out")
    assert list(tmp_path.iterdir()) == [folder]


def test_no_folder_is_replaced(fit, folder, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "thesis.txt").write_text("mine")
    for output, cause in ((tmp_path / "out", "it exists"), (folder, "within"), (folder / "out", "within")):
        with pytest.raises(kg.InputError, match=cause):
            fit.predict(folder, output=output)
    assert (tmp_path / "out" / "thesis.txt").read_text() == "mine"


def test_a_stray_file_is_named(fit, folder):
    (folder / "notes.txt").write_text("from the field")
    with pytest.raises(kg.InputError, match=r"notes\.txt is damaged, or is not a Parquet file"):
        fit.predict(folder)


def test_an_empty_folder(fit, tmp_path):
    with pytest.raises(kg.InputError, match="no Parquet files"):
        fit.predict(tmp_path)
