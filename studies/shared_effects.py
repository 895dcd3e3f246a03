"""How often 95% intervals cover a covariate that stays with the station or the group, under the defaults.

    python studies/shared_effects.py [--runs 100] [--stations 50 450] [--designs fixed moving]

Each run has six years. The lasting part is a Matérn field plus a value for each station, and each year adds a field
and noise of its own. `level` is a covariate that stays with the site, and `kind` a factor that does and has no effect.
"""

import argparse
import time

import numpy as np
import pandas as pd
from plane_waves import matern_field

import kriglet as kg

YEARS, SLOPE = 6, 1.0
DESIGNS = ("fixed", "jittered", "moving", "groups")


def survey(design, stations, rng):
    """Sites lie in a square of 100 km. Jittered ones are read anew to 10 cm, and moving ones are new each year."""
    year, station = np.divmod(np.arange(stations * YEARS), stations)
    sites = rng.random((len(year), 2)) if design in ("moving", "groups") else rng.random((stations, 2))[station]
    level, kind = (matern_field(sites, rng, 0.05, 1.0) for _ in range(2))
    error = matern_field(sites, rng, 0.08, 1.0)
    if design != "moving":
        level, kind = (each * (design != "groups") + rng.normal(size=stations)[station] for each in (level, kind))
        error += 0.7 * rng.normal(size=stations)[station]
    for rows in np.split(np.arange(len(year)), YEARS) if design != "groups" else ():
        error[rows] += 0.5 * matern_field(sites[rows], rng, 0.2, 1.0)
    x, y = 1e5 * sites.T + (design == "jittered") * rng.normal(0, 0.1, sites.T.shape)
    response = SLOPE * level + error + 0.3 * rng.normal(size=len(year))
    kind = np.digitize(kind, [-0.5, 0.5])
    return pd.DataFrame({"x": x, "y": y, "year": year, "group": station, "level": level, "kind": kind, "z": response})


def run(design, stations, seed):
    table, start = survey(design, stations, np.random.default_rng([seed, stations])), time.process_time()
    if design == "groups":  # their rows are scattered
        fit = kg.fit("z ~ level + C(kind) + (1 | group)", table, coords=("x", "y"), check_scales=False)
    else:
        fit = kg.fit("z ~ level + C(kind)", table, coords=("x", "y"), replicate="year", check_scales=False)
    slope = fit.coefficients.loc["level"]
    return {
        "covers": slope["lower"] < SLOPE < slope["upper"],
        "idle factor significant": fit.tests.loc["C(kind)", "p"] < 0.05,
        "se": slope["se"],
        "error": slope["estimate"] - SLOPE,
        "seconds": time.process_time() - start,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--stations", type=int, nargs="+", default=[50, 450, 5000])
    parser.add_argument("--designs", nargs="+", default=DESIGNS, choices=DESIGNS)
    options = parser.parse_args()
    for stations in options.stations:
        for design in options.designs:
            runs = pd.DataFrame([run(design, stations, seed) for seed in range(options.runs)])
            means = runs.mean().drop("error").round(3).to_dict()
            print(
                stations,
                design,
                f"{len(runs)} runs",
                means,
                f"RMSE {np.mean(runs['error'] ** 2) ** 0.5:.3f}",
                flush=True,
            )
