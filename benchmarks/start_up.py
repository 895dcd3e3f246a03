"""Time `kriglet example`, once compiled, against only importing what it depends on. Also Numba's own memory."""

import subprocess
import sys
import time

import harness

IMPORTS = "import click, formulaic, numba, numpy, pandas, scipy.linalg, scipy.optimize, scipy.spatial"


def best_seconds(*arguments):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def idle(with_numba):
    import numpy as np

    if with_numba:
        import numba

        numba.njit(lambda values: values.sum())(np.ones(3))
    return lambda: None


if __name__ == "__main__":
    imports, example = best_seconds("-c", IMPORTS), best_seconds("-m", "kriglet", "example")
    print(f"imports {imports:.2f} s, example {example:.2f} s, ratio {example / imports:.1f}")
    without, loaded = (harness.run("start_up.idle", {"with_numba": each}, once=True) for each in (False, True))
    print(f"Numba's own memory: {loaded.megabytes - without.megabytes:.0f} MB")
