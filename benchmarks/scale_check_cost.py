"""Time the default fit with and without the scale check: 100,000 sites, three spatial covariates, one mismatched."""

import harness
import numpy as np
import pandas as pd

import kriglet as kg

SITES = 100_000


def simulate():
    rng = np.random.default_rng(0)
    sites = rng.random((SITES, 2)) * [20, 15]
    (a, b, c), (acting, _, _) = (
        each.T
        for each in kg.RandomField(sites, kg.Matern(1, 2.5, 1), kg.FractionalGain(2.5, 0.5)).draw_with_image(rng, 3)
    )
    error = kg.RandomField(sites, kg.Matern(1, 2.5, 2)).draw(rng)[:, 0] + rng.normal(0, 0.2, SITES)
    return pd.DataFrame(sites, columns=["x", "y"]).assign(a=a, b=b, c=c, z=acting + b - c + error)


def side(table, check):
    return lambda: kg.fit("z ~ a + b + c", table, coords=("x", "y"), check_scales=check).coefficients


if __name__ == "__main__":
    table = simulate()
    plain, checked = (harness.run("scale_check_cost.side", {"table": table, "check": each}) for each in (False, True))
    print(checked.result[["verdict", "gls", "broad", "broad_lower", "broad_upper"]])
    for name, run in (("without", plain), ("with", checked)):
        print(f"{name} the check: {run.seconds:.2f} s, {run.megabytes:.0f} MB")
    print(f"ratio {checked.seconds / plain.seconds:.1f}")
