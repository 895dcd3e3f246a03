"""A million and ten million sites, alone and on a cluster. Name the cases to run; the default is all of them.

`ten-million` needs 12 GB. `workers` needs Dask.
"""

import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from large_fields import SLOPES, TRUTH, simulate

import kriglet as kg

FORMULA, XY = "z ~ smooth + white", ("x", "y")
ONE_MATERN = {"covariance": kg.Matern(), "check_scales": False}
MILLION = 10**6


def tables(fit):
    return pd.concat([fit.coefficients, fit.parameters])[["estimate", "lower", "upper"]]


def default_side(data, new):
    def work():
        start, fit = time.perf_counter(), kg.fit(FORMULA, data, coords=XY)
        seconds, predicted = time.perf_counter() - start, fit.predict(new)
        truth = pd.read_parquet(new, columns=["z"])["z"]
        return seconds, fit.coefficients, truth.between(predicted["lower"], predicted["upper"]).mean()

    return work


def matern_side(data):
    return lambda: tables(kg.fit(FORMULA, data, coords=XY, **ONE_MATERN))


def cluster_side(data, workers, kill_after=None):
    from distributed import Client

    client = Client(n_workers=workers, threads_per_worker=1, dashboard_address="127.0.0.1:0", memory_limit=0)
    table = pd.read_parquet(data)
    kg.fit(FORMULA, table[:20_000], coords=XY, client=client, **ONE_MATERN)  # the workers load their kernels

    def work():
        if kill_after:
            victim = next(iter(client.run(os.getpid).values()))
            threading.Timer(kill_after, os.kill, (victim, signal.SIGKILL)).start()
        found = tables(kg.fit(FORMULA, table, coords=XY, client=client, **ONE_MATERN))
        return found, max(client.run(harness.peak_megabytes).values())

    return work


def write(folder, sites, new_sites=0):
    paths = Path(folder, "data.parquet"), Path(folder, "new.parquet")
    for table, path in zip(simulate(sites, new_sites), paths, strict=True):
        table.to_parquet(path)
    return paths


def show_recovery(found):
    truth = SLOPES | TRUTH
    print(found.loc[list(truth)].assign(truth=list(truth.values())).to_string(float_format="{:.6g}".format))


def million(folder):
    data, new = write(folder, MILLION, MILLION)
    run = harness.run("large_data.default_side", {"data": data, "new": new}, once=True)
    seconds, coefficients, coverage = run.result
    print(f"default fit {seconds:.1f} s, predictions {run.seconds - seconds:.1f} s, {run.megabytes:.0f} MB")
    print(f"coverage {coverage:.4f}\n{coefficients[['estimate', 'lower', 'upper', 'verdict']]}")
    run = harness.run("large_data.matern_side", {"data": data}, once=True)
    print(f"one Matérn {run.seconds:.1f} s, {run.megabytes:.0f} MB")


def ten_million(folder):
    run = harness.run("large_data.matern_side", {"data": write(folder, 10 * MILLION)[0]}, once=True)
    print(f"one Matérn {run.seconds:.0f} s, {run.megabytes:.0f} MB")
    show_recovery(run.result)


def workers(folder):
    data = write(folder, MILLION)[0]
    alone, runs = harness.run("large_data.matern_side", {"data": data}, once=True), {}
    for name, count in (("one worker", 1), ("two workers", 2), ("two workers, one killed", 2)):
        kill_after = runs["two workers"].seconds / 2 if "killed" in name else None
        arguments = {"data": data, "workers": count, "kill_after": kill_after}
        run = runs[name] = harness.run("large_data.cluster_side", arguments, once=bool(kill_after))
        found, on_worker = run.result
        difference = np.nanmax(np.abs(found / alone.result - 1))
        memory = f"{run.megabytes:.0f} MB here and {on_worker:.0f} on a worker"
        print(f"{name}: {run.seconds:.1f} s, {memory}; differs from one process by {difference}")
    print(f"two workers are {runs['one worker'].seconds / runs['two workers'].seconds:.2f} times as fast as one")


CASES = {"million": million, "ten-million": ten_million, "workers": workers}

if __name__ == "__main__":
    kg.fit(FORMULA, (small := simulate(8000)[0]), coords=XY).predict(small)  # compiles
    for case in sys.argv[1:] or CASES:
        print(f"== {case}")
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](scratch)
