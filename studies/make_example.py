"""Write the simulated data set that `kriglet example` analyses."""

from pathlib import Path

import numpy as np

from kriglet.covariances.matern import Matern
from kriglet.scenarios.scenario import Scenario
from kriglet.scenarios.true_gains import GaussianBlur

rng = np.random.default_rng(1)
sites = (rng.random((300, 2)) * [200, 150]).round(2)
# Growth follows the rainfall of the surrounding few km, with an effect of 1.
scenario = Scenario(sites, Matern(4, 12, 0.7), Matern(0.3, 15, 1.5), gain=GaussianBlur(7), response_noise=0.05)
table = scenario.draw(rng).assign(rainfall=lambda t: t["covariate"] + 10, growth=lambda t: t["response"] + 15)
target = Path(__file__).parent.parent / "src" / "kriglet" / "simulated_example.csv"
table[["x", "y", "rainfall", "growth"]].round(4).to_csv(target, index=False)
