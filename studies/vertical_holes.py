"""The default covariance on simulated vertical holes, against kriging with the true one.

    python studies/vertical_holes.py [--seeds 20]

Each survey has 30 holes at random in a square kilometre, with a sample each metre for 30 m. The field is exponential,
with a variance of 1 and a nugget of 0.05. It is predicted down 40 new holes.
"""

import argparse
import time

import numpy as np
import pandas as pd
from boreholes import AXES, draw_holes

import kriglet as kg

RANGES = [(300, 300), (300, 30), (300, 4), (1000, 2), (5000, 1)]  # horizontal and vertical, in metres


def survey(seed: int, horizontal: float, vertical: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng([seed, horizontal, vertical])
    sites = np.c_[random.uniform(0, 1000, (70, 2)).repeat(30, axis=0), np.tile(np.arange(30.0), 70)]
    return draw_holes(sites, sites / [horizontal, horizontal, vertical], random)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    print("ranges (m)  median RMSE / true covariance's  worst (seed)  change with z in mm  CPU s a fit")
    for horizontal, vertical in RANGES:
        ratios, seconds = [], []
        for seed in range(seeds):
            data, new = survey(seed, horizontal, vertical)
            start = time.process_time()
            mean = kg.fit("value ~ 1", data, coords=AXES).predict(new)["mean"]
            seconds.append(time.process_time() - start)
            ratios.append(np.linalg.norm(mean - new["value"]) / np.linalg.norm(new["best"] - new["value"]))
            if seed == 0:
                in_mm = kg.fit("value ~ 1", data.assign(z=1000 * data["z"]), coords=AXES)
                change = np.abs(in_mm.predict(new.assign(z=1000 * new["z"]))["mean"] - mean).max()
        print(
            f"{horizontal}:{vertical}  {np.median(ratios):.3f}  {max(ratios):.3f} ({np.argmax(ratios)})  "
            f"{change:.0e}  {np.median(seconds):.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
