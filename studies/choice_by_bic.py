"""The BIC of the default covariance on the small real data sets, against every model that it could have chosen.

    KRIGLET_DATA=folder python studies/choice_by_bic.py [name ...]

The rivals are sums of one to four Matérns, with and without anisotropy, each given to `fit` as a user would.
"""

import math
import os
import sys
import time
from pathlib import Path

import pandas as pd

import kriglet as kg
from kriglet.covariances.covariance import Sum

XY, DEGREES = ["x", "y"], ["lon", "lat"]
SETS = {
    "meuse": (
        "meuse/meuse.csv",
        XY,
        ["log(zinc) ~ 1", "log(lead) ~ sqrt(dist)", "log(zinc) ~ sqrt(dist) + elev + om + C(ffreq)"],
    ),
    "pnw_weather": ("pnw_weather/weather.csv", DEGREES, ["temperature ~ 1", "pressure ~ 1", "temperature ~ pressure"]),
    "loaloa": (
        "loaloa/villages.csv",
        DEGREES,
        ["I(infected / tested) ~ 1", "I(infected / tested) ~ elev + ndvi", "ndvi ~ elev"],
    ),
    "rongelap": (
        "rongelap/counts.csv",
        XY,
        ["log(count / time) ~ 1", "I(count / time) ~ 1", "sqrt(count / time) ~ x + y"],
    ),
    "slovenia": (
        "slovenia/areas.csv",
        XY,
        ["I(observed / expected) ~ 1", "I(observed / expected) ~ se_score", "se_score ~ 1"],
    ),
    "nc_sids": (
        "nc_sids/areas.csv",
        DEGREES,
        ["sqrt(sid74 / bir74) ~ 1", "sqrt(sid79 / bir79) ~ I(nwbir79 / bir79)", "log(bir74) ~ 1"],
    ),
    "scotland_lip": (
        "scotland_lip/areas.csv",
        XY,
        ["sqrt(cases / expected) ~ 1", "sqrt(cases / expected) ~ aff", "aff ~ 1"],
    ),
    "columbus": ("columbus/areas.csv", XY, ["crime ~ 1", "crime ~ inc + hoval", "log(hoval) ~ inc"]),
    "pems": ("pems/observations.csv", DEGREES, ["speed ~ 1", "log(speed) ~ 1", "speed ~ lon + lat"]),
    "moss": ("moss/moss.csv", XY, ["log_zinc ~ 1", "log_zinc ~ log_dist", "log_zinc ~ log_dist + C(year)"]),
    "colorado": ("colorado/summers.csv", DEGREES, ["tmax ~ elev", "tmin ~ elev", "log(precip) ~ elev"]),
    "iberia_rcm": ("iberia_rcm/winters.csv", DEGREES, ["temp ~ 1", "log(precip) ~ 1", "temp ~ precip"]),
}
STATIONS = {"colorado": "colorado/stations.csv", "iberia_rcm": "iberia_rcm/sites.csv"}  # one year of each is used


def bic(fit: kg.Fit) -> float:
    components = fit.covariance.components
    return (1 + 3 * len(components) + 2 * bool(components[0].anisotropic)) * math.log(fit.n) - 2 * fit.loglik


def main(names: list[str]) -> None:
    folder = Path(os.environ["KRIGLET_DATA"])
    print("set | rows | formula | chosen | CPU s | best rival | its BIC less the chosen")
    for name in names or SETS:
        path, coords, formulas = SETS[name]
        table = pd.read_csv(folder / path)
        if name in STATIONS:
            table = table[table["year"] == 1990].merge(pd.read_csv(folder / STATIONS[name]))
        for formula in formulas:
            start = time.process_time()
            chosen = kg.fit(formula, table, coords=coords, check_scales=False)
            seconds, rivals = time.process_time() - start, {}
            for count in range(1, 5):
                for anisotropic in (False, True):
                    covariance = Sum((kg.Matern(anisotropic=anisotropic),) * count)
                    rival = kg.fit(formula, table, coords=coords, covariance=covariance, check_scales=False)
                    rivals[f"{count}{'a' * anisotropic}"] = bic(rival) - bic(chosen)
            parts, best = chosen.covariance.components, min(rivals, key=rivals.__getitem__)
            structure = f"{len(parts)}{'a' * bool(parts[0].anisotropic)}"
            print(
                name, chosen.n, formula, structure, f"{seconds:.1f}", best, f"{rivals[best]:.1f}", sep=" | ", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:])
