import json
import os
import select
import signal
import subprocess
import sys
from importlib import resources

import naive
import numpy as np
import pandas as pd
import pytest
from command_line import invoke

import kriglet as kg


def fitted(*arguments):
    return json.loads(invoke("fit", *arguments, "--json").stdout, parse_constant=pytest.fail)


@pytest.fixture
def data(tmp_path):
    naive.survey().to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_fit_then_predict_matches_python(data, tmp_path):
    model, new, output = tmp_path / "m.kriglet", tmp_path / "new.csv", tmp_path / "out.csv"
    printed = fitted(data, "z ~ w", "--coords", "x", "y", "--smoothness", 1.5, "--save", model)
    fit = kg.fit("z ~ w", data, coords=("x", "y"), covariance=kg.Matern(smoothness=1.5))
    assert (printed["n"], printed["loglik"]) == (120, fit.loglik)
    assert printed["coefficients"]["w"]["estimate"] == fit.coefficients.loc["w", "estimate"]
    assert printed["parameters"]["smoothness"] == {"estimate": 1.5, "lower": None, "upper": None}

    new.write_text("id,x,y,w,mean\n007,0.5,0.5,1,a\n=1+1,0.2,0.1,,b\n")
    assert "1 predictions of z" in invoke("predict", model, new, "--output", output).stderr
    written = pd.read_csv(output, dtype={"id": str})
    assert list(written["id"]) == ["007", "'=1+1"] and list(written["mean_input"]) == ["a", "b"]
    np.testing.assert_allclose(written[["mean", "se", "lower", "upper"]], fit.predict(new), rtol=1e-14)


def test_coordinates_may_come_first_and_number_one(data):
    assert fitted("--coords", "x", "y", data, "z ~ w") == fitted(data, "--coords", "x", "y", "z ~ w")
    assert fitted(data, "z ~ w", "--coords", "x")["loglik"] == kg.fit("z ~ w", data, coords="x").loglik


def test_options_describe_the_covariance(data):
    printed = fitted(data, "z ~ w", "--coords", "x", "y", "--components", 2, "--anisotropic", "--smoothness", 1.5)
    assert {"range_2", "anisotropy_ratio"} <= set(printed["parameters"])


def test_options_describe_the_taper(data):
    command = "fit", data, "z ~ w", "--coords", "x", "y", "--smoothness", 0.5
    assert "solver: two-taper" in invoke(*command, "--solver", "tapered").stdout
    assert "one-taper, support 0.3" in invoke(*command, "--taper", 0.3, "--likelihood", "one-taper").stdout
    assert "solver: exact, sparse" in invoke(*command, "--support", 0.3, "--solver", "tapered").stdout
    assert "belongs to the tapered solver" in invoke(*command, "--entries", 20, "--solver", "exact").stderr


def test_bad_input_is_one_message_and_status_two(data):
    result = invoke("fit", data, "z ~ ww", "--coords", "x", "y")
    assert result.exit_code == 2 and result.stderr.count("\n") == 1 and "'ww'" in result.stderr


def test_an_input_is_never_overwritten(data):
    before = data.read_bytes()
    assert invoke("fit", data, "z ~ w", "--coords", "x", "y", "--save", data).exit_code == 2
    assert data.read_bytes() == before


def test_a_domain_is_never_overwritten(data, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("from,to\n1,2\n")
    assert "is an input" in invoke("fit", data, "z ~ w", "--coords", "x", "--lattice", pairs, "--save", pairs).stderr


def test_the_example_has_an_effect_that_only_gls_misses():
    assert "Simulated" in invoke("example").stdout
    path = resources.files("kriglet") / "simulated_example.csv"
    row = fitted(path, "growth ~ rainfall", "--coords", "x", "y")["coefficients"]["rainfall"]
    assert row["verdict"] == "depends on scale" and row["gls_upper"] < 0.5 < row["broad_lower"] < 1 < row["broad_upper"]


def test_help_imports_nothing_heavy():
    code = "import sys, kriglet.cli.main; assert not {'numpy', 'pandas', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_terminal_shows_progress_and_ctrl_c_stops(tmp_path):
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    pd.DataFrame(np.random.default_rng(0).random((40_000, 3)), columns=list("xyz")).to_csv(tmp_path / "big.csv")
    arguments = ["fit", tmp_path / "big.csv", "z ~ 1", "--coords", "x", "y", "--neighbors", "120"]
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with subprocess.Popen([sys.executable, "-m", "kriglet", *arguments], stderr=theirs) as process:
        shown = b""
        while b"fitting" not in shown and select.select([ours], [], [], 60)[0]:
            shown += os.read(ours, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and b"fitting" in shown
    os.close(ours), os.close(theirs)


def test_colorado_summers_as_replicates(real_data, tmp_path):
    folder = real_data / "colorado"
    table = pd.read_csv(folder / "summers.csv").merge(pd.read_csv(folder / "stations.csv"))
    table[["tmax", "precip"]] -= table.groupby("site")[["tmax", "precip"]].transform("mean")
    table.query("year >= 1973 and lon > -105").to_csv(tmp_path / "anomalies.csv")
    result = fitted(tmp_path / "anomalies.csv", "tmax ~ precip", "--coords", "lon", "lat", "--replicate", "year")
    precip = result["coefficients"]["precip"]
    assert result["converged"] and precip["verdict"] == "depends on scale" and precip["broad"] < precip["gls"] < 0


def test_argo_on_the_sphere(real_data, tmp_path):
    # Part of the Atlantic, whose longitudes run past 360. studies/real_data.py fits all of this set and of the next.
    table = pd.read_csv(real_data / "argo2016" / "argo2016.csv.gz").query("lon > 310")[::3]
    table.to_csv(path := tmp_path / "atlantic.csv.gz", index=False)
    result = fitted(path, "temp200 ~ temp100", "--coords", "lon", "lat")
    assert result["converged"] and result["n"] == len(table) and 0 < result["coefficients"]["temp100"]["gls"] < 1


def test_heaton_on_the_plane(real_data, tmp_path):
    table = pd.read_csv(real_data / "heaton" / "satellite.csv.gz")
    corner = table[(table["lon"] < table["lon"].quantile(0.3)) & (table["lat"] > table["lat"].quantile(0.7))]
    corner.to_csv(path := tmp_path / "corner.csv", index=False)
    result = fitted(path, "train ~ lon + lat", "--coords", "lon", "lat", "--domain", "plane")
    assert result["converged"] and 10_000 < result["n"] == corner["train"].count() < len(corner)
