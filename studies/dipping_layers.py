"""The default covariance on simulated dipping layers, against kriging with the true one.

    python studies/dipping_layers.py [--seeds 8] [--only NAME ...]

Each survey has 36 holes at random in a square of 400 m, with 25 samples down 100 m. The field is exponential, with a
variance of 1 and a nugget of 0.05, and its axes are rotated by the dip towards a random bearing. It is predicted down
40 new holes.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from boreholes import AXES, draw_holes
from scipy.spatial.transform import Rotation

import kriglet as kg


class Deposit(NamedTuple):
    ranges: tuple[float, float, float]  # two within the layers, and one across them
    dip: float
    lean: float = 0.0  # of the holes, in metres east for each metre down


DEPOSITS = {
    "dip 20": Deposit((200, 200, 15), 20),
    "dip 20, thin": Deposit((300, 300, 4), 20),
    "dip 20, plunging": Deposit((300, 100, 12), 20),
    "dip 60, inclined holes": Deposit((200, 200, 15), 60, 0.5),
    "level": Deposit((200, 200, 15), 0),
    "level, elongated": Deposit((300, 75, 12), 0),
    "level, holes unlinked": Deposit((15, 15, 8), 0),
}


def survey(seed: int, deposit: Deposit) -> tuple[pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(seed)
    sites = np.c_[random.uniform(0, 400, (76, 2)).repeat(25, axis=0), np.tile(-4.0 * np.arange(25), 76)]
    sites[:, 0] -= deposit.lean * sites[:, 2]
    bearing, pitch = random.uniform(0, 360, 2)
    axes = Rotation.from_euler("ZXZ", [-bearing, -deposit.dip, pitch], degrees=True).as_matrix()
    return draw_holes(sites, sites @ axes / deposit.ranges, random)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--only", nargs="+", choices=DEPOSITS, default=DEPOSITS)
    arguments = parser.parse_args()
    print("deposit | RMSE / true covariance's: median, worst (seed) | dips | change with z in mm and km | CPU s a fit")
    for name in arguments.only:
        ratios, dips, seconds, changes = [], [], [], []
        for seed in range(arguments.seeds):
            data, new = survey(seed, DEPOSITS[name])
            start = time.process_time()
            fit = kg.fit("value ~ 1", data, coords=AXES)
            seconds.append(time.process_time() - start)
            mean = fit.predict(new)["mean"]
            ratios.append(np.linalg.norm(mean - new["value"]) / np.linalg.norm(new["best"] - new["value"]))
            dips.append(fit.parameters["estimate"].get("dip", 0.0))
            for unit in (1000, 0.001) if seed == 0 else ():
                other = kg.fit("value ~ 1", data.assign(z=unit * data["z"]), coords=AXES)
                changes.append(np.abs(other.predict(new.assign(z=unit * new["z"]))["mean"] - mean).max())
        print(
            f"{name} | {np.median(ratios):.3f}, {max(ratios):.3f} ({np.argmax(ratios)}) | {np.round(dips, 1)} | "
            f"{max(changes):.0e} | {np.median(seconds):.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
