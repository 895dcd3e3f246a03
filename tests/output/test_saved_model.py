import hashlib
import io
import json
import pickle
import zipfile
from functools import reduce
from operator import getitem

import naive
import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.data.state import pack, unpack
from kriglet.output.archive import read_archive, write_archive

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


def test_a_fit_can_be_sent_to_another_process(fit):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).predict(TABLE), fit.predict(TABLE))


def test_code_in_a_saved_formula_does_not_run(fit, tmp_path):
    marker = tmp_path / "ran"
    formula = f"z ~ I(__import__('pathlib').Path({str(marker)!r}).touch())"
    with pytest.raises(kg.InputError, match="formula"):
        kg.load(altered(fit, tmp_path / "m", lambda document, _: document["recipe"].update(formula=formula)))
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
        lambda document, _: document["recipe"].update(coords=["y", "x"]),
        lambda _, members: members.update({"recipe_0.npy": members["recipe_0.npy"][:-1] + b"?"}),
        lambda _, members: members.pop("SHA256SUMS"),
    ],
)
def test_an_edit_is_noticed(fit, tmp_path, change):
    with pytest.raises(kg.InputError, match=r"damaged.*(changed after it was saved|SHA256SUMS)"):
        kg.load(altered(fit, tmp_path / "m", change, renew_checksums=False))


@pytest.fixture(scope="module")
def persistent():
    table, matern = (
        TABLE.assign(x=TABLE["x"][:80].repeat(2).array, y=TABLE["y"][:80].repeat(2).array),
        kg.Matern(1, 0.2, 1.5),
    )
    return kg.fit("z ~ w", table, coords=("x", "y"), replicate="year", covariance=matern, persistent=matern)


@pytest.mark.parametrize(
    ("place", "change"),
    [
        ("process", lambda old: old | {"values": old["values"] | {"range": 1e30, "nugget": 0.0}, "jitter": 0.0}),
        ("process/values/persistent_smoothness", lambda _: 2**31),
        ("process/values/variance", str),
        ("process/free", lambda _: ["other"]),
        ("specification/covariance/range", lambda _: 10**30),
        ("specification/method", lambda _: None),
        ("observations/coordinates", lambda old: old * 1e300),
        ("observations/coordinates", lambda old: old[..., None]),
        ("observations/response", lambda old: old > 0),
        ("observations/replicate", lambda old: old + 10**9),
        ("observations/error_variance", lambda old: old - 1),
        ("observations/dropped", lambda _: [1]),
        ("estimate/loglik", lambda _: "x"),
        ("estimate/at_bounds", lambda _: None),
        ("tables/coefficients/columns", lambda old: {"verdict": old["verdict"]}),
        ("remarks/not_checked", lambda _: 3),
    ],
)
def test_a_forged_file_is_refused_at_the_latest_when_used(persistent, tmp_path, place, change):
    persistent.save(path := tmp_path / "m")
    document, arrays = read_archive(path)
    content, (*parents, key) = unpack(document["content"], arrays), place.split("/")
    holder = reduce(getitem, parents, content)
    holder[key] = change(holder[key])
    write_archive(path, document | {"content": pack(content, arrays)}, arrays)
    with pytest.raises(kg.InputError, match="damaged"):
        kg.load(path).predict(TABLE)
