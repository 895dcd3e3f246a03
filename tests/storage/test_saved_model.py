import hashlib
import io
import json
import pickle
import zipfile
from dataclasses import replace
from functools import partial

import naive
import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.covariances.covariance import Family
from kriglet.solvers.interface import Solver
from kriglet.storage.saved_choices import COVARIANCES, SOLVERS

TABLE = naive.survey(160).assign(
    soil=np.array(["clay", "sand", "peat"])[np.arange(160) % 3],
    year=np.arange(160) % 2 + 1990,
    wet=lambda t: np.sin(5 * t.x) * t.y,
    known=0.01,
)


@pytest.fixture(scope="module")
def fit():
    formula = "log(z + 9) ~ scale(w) + bs(x, df=4) + soil + wet"
    return kg.fit(formula, TABLE, coords=("x", "y"), replicate="year", error_variance="known", solver=kg.Vecchia(20))


def altered(fit, path, change, renew_checksums=True):
    fit.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    members["model.json"] = json.dumps(document).encode()
    if renew_checksums:
        members["SHA256SUMS"] = "".join(
            f"{hashlib.sha256(each).hexdigest()}  {name}\n" for name, each in members.items()
        )
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_loaded_model_is_whole_and_predicts_exactly_as_before(fit, tmp_path):
    fit.save(tmp_path / "model.kriglet")
    loaded = kg.load(tmp_path / "model.kriglet")
    assert str(loaded) == str(fit)
    for name in ("coefficients", "parameters", "tests"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(fit, name), check_exact=True)
    new = TABLE.assign(y=TABLE["y"] + 0.01)
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new), check_exact=True)


def test_a_model_keeps_what_it_learned_from_other_rows(tmp_path):
    whole = kg.fit("z ~ s(w, k=5)", TABLE, coords=("x", "y"), covariance=kg.Matern(1, 0.3, 1.5), check_scales=False)
    model = whole._model.on_rows(whole._model.observations.take((TABLE["w"] > 0).to_numpy()))
    fit = kg.Fit(replace(whole._analysis, model=model))
    fit.save(tmp_path / "m")
    pd.testing.assert_frame_equal(kg.load(tmp_path / "m").predict(TABLE), fit.predict(TABLE), check_exact=True)


def test_every_public_covariance_and_solver_can_be_saved():
    public = [each for each in map(partial(getattr, kg), kg.__all__) if isinstance(each, type)]
    assert {each for each in public if issubclass(each, Family)} == set(COVARIANCES)
    assert {each for each in public if issubclass(each, Solver)} == set(SOLVERS)


def test_a_fit_can_be_sent_to_another_process(fit):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(TABLE), fit.predict(TABLE))


def test_code_in_a_saved_formula_does_not_run(fit, tmp_path):
    marker = tmp_path / "ran"
    formula = f"z ~ I(__import__('pathlib').Path({str(marker)!r}).touch())"
    with pytest.raises(kg.InputError, match="formula"):
        kg.load(
            altered(fit, tmp_path / "m", lambda document, _: document["responses"][0]["design"].update(formula=formula))
        )
    assert not marker.exists()


def test_a_pickled_array_is_refused(fit, tmp_path):
    np.save(buffer := io.BytesIO(), np.array([{}]), allow_pickle=True)
    with pytest.raises(kg.InputError, match="plain numbers"):
        kg.load(altered(fit, tmp_path / "m", lambda _, members: members.update({"extra.npy": buffer.getvalue()})))


def test_a_newer_format_asks_for_an_upgrade(fit, tmp_path):
    with pytest.raises(kg.InputError, match=r"version 99.*upgrade"):
        kg.load(altered(fit, tmp_path / "m", lambda document, _: document.update(version=99), False))


def test_damaged_and_missing_files(fit, tmp_path):
    path = tmp_path / "m"
    with pytest.raises(kg.InputError, match="Cannot read"):
        kg.load(path)
    fit.save(path)
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:300] + b"xx" + whole[302:], b"x,y\n1,2\n", b""):
        path.write_bytes(content)
        with pytest.raises(kg.InputError, match="not a kriglet model, or is damaged"):
            kg.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda document, _: document["responses"][0]["design"].update(coords=["y", "x"]),
        lambda _, members: members.update({"array_0.npy": members["array_0.npy"][:-1] + b"?"}),
        lambda _, members: members.pop("SHA256SUMS"),
    ],
)
def test_an_edit_is_noticed(fit, tmp_path, change):
    with pytest.raises(kg.InputError, match=r"damaged.*(changed after it was saved|SHA256SUMS)"):
        kg.load(altered(fit, tmp_path / "m", change, renew_checksums=False))
