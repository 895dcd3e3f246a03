"""Worker processes on loopback give the results of one process."""

import os
import pickle
import signal
import socket
import time
import warnings
from contextlib import contextmanager
from functools import cache

import family_fits
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from distributed import Client, LocalCluster, get_task_stream

import kriglet as kg
from kriglet.cli.main import main
from kriglet.prediction import draws
from kriglet.prediction.averages import batches
from kriglet.runtime import cluster
from kriglet.runtime.workers import current_workers

pytestmark = pytest.mark.long

XY = ("x", "y")
PLAIN = {"coords": XY, "covariance": kg.Matern(), "check_scales": False}


@contextmanager
def local_client(**options):
    """Even without a dashboard the scheduler serves a few pages, by default on a port that another may hold."""
    pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options |= {"threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp://", "memory_limit": 0}
    with LocalCluster(scheduler_kwargs=pages, **options) as workers, Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with local_client(n_workers=2) as client:
        yield client


@pytest.fixture(scope="module")
def pixels(pixels):
    """Just enough sites for two shards."""
    return pixels[:5100]


@pytest.fixture(scope="module")
def alone(pixels):
    return kg.fit("z ~ w", pixels, **PLAIN)


def assert_same_fit(found, expected):
    assert found.loglik == pytest.approx(expected.loglik, rel=1e-12)
    pd.testing.assert_frame_equal(found.coefficients, expected.coefficients, rtol=1e-10, atol=0)
    pd.testing.assert_series_equal(found.parameters["estimate"], expected.parameters["estimate"], rtol=1e-10, atol=0)
    # The limits come from finite differences, which magnify the last bit of an estimate.
    pd.testing.assert_frame_equal(found.parameters, expected.parameters, rtol=1e-8, atol=0)


def busy_workers(stream):
    return {task["worker"] for task in stream.data}


def test_the_default_fit_and_its_predictions(client, pixels):
    expected = kg.fit("z ~ w", pixels, coords=XY)
    assert expected.coefficients.loc["w", "verdict"] == "depends on scale"
    with get_task_stream(client) as fitting:
        found = kg.fit("z ~ w", pixels, coords=XY, client=client)
    assert_same_fit(found, expected)

    new = pixels + 0.003
    with get_task_stream(client) as predicting:
        predicted = found.predict(new)
    pd.testing.assert_frame_equal(predicted, expected.predict(new), rtol=1e-10)
    assert len(busy_workers(fitting)) == 2
    assert busy_workers(predicting)
    assert_same_fit(pickle.loads(pickle.dumps(found)), expected)

    deadline = time.monotonic() + 10
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_a_step_moves_only_parameters_and_sums(client, pixels, monkeypatch):
    moved, run = [], cluster.Cluster.run

    def weighed(self, work, *arguments):
        results = run(self, work, *arguments)
        if getattr(getattr(work, "func", None), "__name__", "") == "shard_sums":
            values = [each for each in arguments if not hasattr(each[0], "key")]
            moved.append(len(pickle.dumps((work, values, results))))
        return results

    monkeypatch.setattr(cluster.Cluster, "run", weighed)
    kg.fit("z ~ w", pixels, client=client, **PLAIN)
    assert len(moved) > 1
    assert max(moved) < len(pixels)  # bytes


@pytest.mark.parametrize("solver", [kg.Vecchia(10), kg.Exact(), kg.Tapered(entries=15)], ids=str)
def test_replicates_at_different_sites(client, pixels, solver):
    options = PLAIN | {"replicate": "year", "solver": solver, "covariance": kg.Matern(smoothness=1)}
    with get_task_stream(client) as stream:
        found = kg.fit("z ~ w", pixels[:600], client=client, **options)
    assert busy_workers(stream)
    assert_same_fit(found, kg.fit("z ~ w", pixels[:600], **options))


def same_on_workers(client, call, jobs):
    """`call` gives a table, with or without the client. With it, the workers run so many jobs."""
    with get_task_stream(client) as stream:
        found = call(client=client)
    ran = [task["worker"] for task in stream.data if task["key"].startswith("job_task")]
    assert len(ran) == jobs
    assert len(set(ran)) == min(jobs, 2)
    pd.testing.assert_frame_equal(found, call(), rtol=1e-9)


@cache
def small_fit(name):
    if name == "gaussian":
        return family_fits.fit_to("log(amount) ~ w + (1 | plot)", "gaussian")
    if name == "responses":
        rows = family_fits.survey()[:40]
        return family_fits.fit_to(["log(amount) ~ w", "count ~ w"], ["gaussian", "poisson"], rows, covariance=None)
    return family_fits.fitted(name)


@pytest.mark.parametrize("name", ["gaussian", "responses", "poisson", "trials", "student", "censored", "delta_gamma"])
def test_folds_draws_and_totals_are_jobs(client, name, monkeypatch):
    monkeypatch.setattr(draws, "_MOST_VALUES", 0)  # batches of 16 draws
    fit, new = small_fit(name), family_fits.new_sites()
    one = {"response": "count"} if name == "responses" else {}
    same_on_workers(client, lambda **on: fit.cross_validate(2, refit=False, **one, **on).predictions, 2)
    same_on_workers(client, lambda **on: fit.simulate(new, 20, seed=1, **on), 2)
    same_on_workers(client, lambda **on: fit.total(new, by="plot", n=20, **one, **on), 2)


CHAIN = kg.Lattice(np.column_stack([np.arange(69), np.arange(1, 70)]))
CHOICES = {
    "gaussian": {"formula": "log(amount) ~ w"},
    "family": {"formula": "count ~ w", "family": "poisson"},
    "delta": {"formula": "catch ~ w", "family": "delta_gamma"},
    "responses": {"formula": ["log(amount) ~ w", "log(wild) ~ w"]},
    "replicates": {"formula": "log(amount) ~ w", "replicate": "year"},
    "lattice": {"formula": "log(amount) ~ w", "coords": "area", "domain": CHAIN},
}


@pytest.mark.parametrize("name", CHOICES)
def test_the_candidates_of_the_default_choice_are_jobs(client, name):
    rows = family_fits.survey()[:70].assign(area=np.arange(70), year=np.arange(70) % 2)
    options = {"data": rows, "coords": XY, "check_scales": False} | CHOICES[name]
    with get_task_stream(client) as stream:
        found = kg.fit(client=client, **options)
    assert len({task["worker"] for task in stream.data if task["key"].startswith("job_task")}) == 2
    expected = kg.fit(**options)
    if "family" not in options:
        assert_same_fit(found, expected)
        return
    # In one process the search for a mode starts from that of the last candidate, so it ends a little elsewhere.
    pd.testing.assert_series_equal(found.parameters["estimate"], expected.parameters["estimate"], rtol=1e-4)
    pd.testing.assert_series_equal(found.coefficients["estimate"], expected.coefficients["estimate"], rtol=1e-5)


def test_refitted_folds_are_jobs(client):
    fit = family_fits.fit_to("catch ~ w", "delta_gamma", covariance=kg.Matern(smoothness=1))
    same_on_workers(client, lambda **on: fit.cross_validate(2, **on).predictions, 2)


@pytest.mark.parametrize("scale", ["model", "original"])
def test_batches_of_averages_are_jobs(client, scale, monkeypatch):
    monkeypatch.setattr(batches, "_FEWEST_TARGETS", 7)
    monkeypatch.setattr(batches, "_TARGETS_FOR_EACH_ROW", 0)
    fit, new = small_fit("gaussian"), family_fits.new_sites()
    same_on_workers(client, lambda **on: fit.average(new, by=np.arange(12) % 2, scale=scale, n=20, **on), 2)


def test_blocks_are_jobs(client):
    fit, new = family_fits.fitted("gamma"), family_fits.new_sites()
    same_on_workers(client, lambda **on: fit.predict_blocks(new, size=0.1, points=4, **on), 1)


def test_draws_on_workers_advance_the_callers_generator(client):
    fit, new = family_fits.fitted("gamma"), family_fits.new_sites()
    here, there = np.random.default_rng(1), np.random.default_rng(1)
    for _ in range(2):
        pd.testing.assert_frame_equal(fit.simulate(new, seed=there, client=client), fit.simulate(new, seed=here))


def test_a_job_gives_its_warnings_and_errors_and_makes_no_tasks(client):
    def nested(words):
        warnings.warn(words, kg.KrigletWarning, stacklevel=1)
        return os.getpid(), current_workers().start(os.getpid)()

    with cluster.on_cluster(client):
        jobs = [current_workers().start(nested, "careful") for _ in range(3)]
        failing = current_workers().start(kg.Vecchia, 0)
        for job in jobs:
            with pytest.warns(kg.KrigletWarning, match="careful"):
                outer, inner = job()
            assert outer == inner != os.getpid()
        with pytest.raises(kg.InputError, match="neighbors must be a whole number"):
            failing()


@pytest.fixture
def empty_client(monkeypatch):
    """Its cluster starts any workers as threads, which takes no time."""
    monkeypatch.setattr(cluster, "_SECONDS_BETWEEN_LOOKS", 0.02)
    with local_client(n_workers=0, processes=False) as client:
        yield client


def test_no_worker_at_the_start(empty_client, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_FOR_A_WORKER", 0.1)
    with pytest.raises(kg.InputError, match="has no workers, and none joined"):
        family_fits.fitted("gamma").cross_validate(client=empty_client)


def test_an_adaptive_cluster_has_time_to_start_a_worker(empty_client):
    empty_client.cluster.adapt(minimum=0, maximum=1, interval="20ms", wait_count=1000)
    fit, new = family_fits.fitted("gamma"), family_fits.new_sites()
    pd.testing.assert_frame_equal(fit.simulate(new, seed=1, client=empty_client), fit.simulate(new, seed=1))


@pytest.mark.parametrize("kind", ["job", "shard"])
def test_all_workers_are_lost_within_a_call(empty_client, kind, monkeypatch):
    def scale_to(count):
        empty_client.cluster.scale(count)
        while len(empty_client.nthreads()) != count:
            time.sleep(0.01)

    def later(workers):
        return workers.start(abs, -1) if kind == "job" else lambda: workers.run(abs, [-1])[0]

    scale_to(1)
    with cluster.on_cluster(empty_client):
        scale_to(0)
        result = later(current_workers())
        empty_client.cluster.loop.add_callback(empty_client.cluster.loop.call_later, 0.1, empty_client.cluster.scale, 1)
        assert result() == 1

        scale_to(0)
        monkeypatch.setattr(cluster, "_SECONDS_FOR_A_WORKER", 0.1)
        with pytest.raises(kg.InputError, match="has no workers left"):
            later(current_workers())()


def test_a_map(client, alone):
    options = {"resolution": 1 / 15, "bounds": (0, 0, 20, 0.95), "constants": {"w": 0.5}}
    xr.testing.assert_allclose(alone.predict_raster(client=client, **options), alone.predict_raster(**options), 1e-10)


def test_a_study(client, pixels):
    scenario = kg.Scenario(pixels[["x", "y"]][:60], kg.Matern(1, 0.2, 1), kg.Matern(1, 0.2, 2))
    found = kg.study(scenario, 2, client=client, check_scales=False)
    pd.testing.assert_frame_equal(found, kg.study(scenario, 2, check_scales=False), rtol=1e-8)


def test_the_command_line_from_folder_to_folder(client, alone, pixels, tmp_path):
    pixels.to_parquet(data := tmp_path / "pixels", partition_cols=["year"])
    model, output, scheduler = tmp_path / "m.kriglet", tmp_path / "out", ["--scheduler", client.scheduler.address]
    for command in (
        ["fit", data, "z ~ w", "--coords", *XY, "--components", 1, "--no-check-scales", "--save", model],
        ["predict", model, data, "--output", output],
    ):
        result = CliRunner().invoke(main, [*map(str, command), *scheduler])
        assert result.exit_code == 0, result.output
    written = pd.read_parquet(output)
    assert len(written) == len(pixels)
    found, here = written[["mean", "se"]], kg.fit("z ~ w", data, **PLAIN)
    np.testing.assert_allclose(found, here.predict(written)[["mean", "se"]], rtol=1e-8)
    # The folder has the rows in another order. The fit is the same, and so are the errors. The means come from an
    # iteration that stops at about a thousandth of an error, and rounding decides their digits far below that.
    pd.testing.assert_series_equal(here.parameters["estimate"], alone.parameters["estimate"], rtol=1e-8, atol=0)
    expected = alone.predict(written)
    np.testing.assert_allclose(found["se"], expected["se"], rtol=1e-8)
    np.testing.assert_allclose((found["mean"] - expected["mean"]) / expected["se"], 0, atol=1e-5)


def test_a_worker_that_dies_changes_nothing(client, alone, pixels, monkeypatch):
    victim, calls, keep = next(iter(client.run(os.getpid).values())), [], cluster.Cluster.keep

    def killing(self, work, *arguments):
        held = keep(self, work, *arguments)
        calls.append(getattr(getattr(work, "func", None), "__name__", ""))
        if calls[-1] == "shard_sums" and calls.count("shard_sums") == 2:
            os.kill(victim, signal.SIGKILL)
        return held

    monkeypatch.setattr(cluster.Cluster, "keep", killing)
    assert_same_fit(kg.fit("z ~ w", pixels, client=client, **PLAIN), alone)
    client.wait_for_workers(2, timeout=30)
    assert victim not in client.run(os.getpid).values()


def test_a_fit_outlives_its_client(client, alone, pixels, tmp_path):
    alone.save(tmp_path / "m.kriglet")
    with Client(client.scheduler.address, set_as_default=False) as other:
        fit = kg.load(tmp_path / "m.kriglet", client=other)
    pd.testing.assert_frame_equal(fit.predict(pixels), alone.predict(pixels))
    with pytest.raises(kg.InputError, match="client is closed"):
        fit.predict(pixels, client=other)


def test_an_unreachable_scheduler(pixels, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.3)
    pixels.to_parquet(tmp_path / "pixels.parquet")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        result = CliRunner().invoke(main, ["fit", str(tmp_path / "pixels.parquet"), "z ~ w", "--scheduler", address])
    assert result.exit_code == 2
    assert f"Cannot reach a Dask scheduler at '{address}'" in result.output


def test_an_address_is_not_a_client(pixels):
    with pytest.raises(kg.InputError, match=r"client must be a dask\.distributed\.Client"):
        kg.fit("z ~ w", pixels, coords=XY, client="tcp://127.0.0.1:8786")
