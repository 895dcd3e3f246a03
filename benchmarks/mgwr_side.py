"""mgwr's side of `effects.py`."""

import io
import os
from contextlib import redirect_stderr

from mgwr.sel_bw import Sel_BW


def default_slope(table):
    """Multiscale GWR with its default kernel and search, on standardised columns as its authors advise.

    The search for bandwidths already gives the slopes. `MGWR.fit`, which adds their errors, is left out of its time.
    """
    sites, columns = table[["x", "y"]].to_numpy(), table[["z", "w"]].to_numpy()
    deviations = columns.std(axis=0)
    response, covariate = ((columns - columns.mean(axis=0)) / deviations).T[..., None]

    def work():
        selector = Sel_BW(sites, response, covariate, multi=True, n_jobs=int(os.environ["OMP_NUM_THREADS"]))
        with redirect_stderr(io.StringIO()):  # keeps its progress bar out of the table
            selector.search()
        return selector.params[:, 1] * deviations[0] / deviations[1]

    return work
