"""Universal kriging: the best linear unbiased prediction, with the coefficients' uncertainty in its error."""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.domains.layout import spatial_order
from kriglet.estimation.gls import Estimate
from kriglet.estimation.model import Model
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import spans

_TARGETS_AT_ONCE = 50_000


def krige(
    model: Model, estimate: Estimate, targets: Floats, design: Floats, replicate: Integers
) -> tuple[Floats, Floats]:
    """The mean and variance of trend plus field at each target. A replicate without data gets the trend."""
    observations, process, root = model.observations, estimate.process, estimate.covariance_root
    # In the root's coordinates, the coefficients' errors are independent with variance 1.
    columns = np.column_stack(
        [observations.design @ root, observations.response - observations.design @ estimate.coefficients]
    )
    mean = design @ estimate.coefficients
    variance = process.variance + np.square(design @ root).sum(axis=1)
    if not len(targets):
        return mean, variance

    order = spatial_order(targets, mean)
    order = order[np.argsort(replicate[order], kind="stable")]
    sorted_replicate = replicate[order]
    with progress("predicting", "sites", total=len(targets)) as advance:
        for group in model.system.groups:
            for rows, code in zip(group.rows.T, group.replicates, strict=True):
                wanted = order[slice(*np.searchsorted(sorted_replicate, [code, code + 1]))]
                if not len(wanted):
                    continue
                kriging = group.solver.kriging(process, columns[rows], process.functions[:1])
                for piece in spans(len(wanted), _TARGETS_AT_ONCE):
                    some = wanted[piece]
                    kriged, explained = kriging(group.solver.locate(targets[some]))
                    mean[some] += kriged[:, 0, -1]
                    unexplained_trend = np.square(design[some] @ root - kriged[:, 0, :-1]).sum(axis=1)
                    variance[some] = np.maximum(process.variance - explained, 0) + unexplained_trend
                    advance(len(some))
    return mean, variance
