"""kriglet's side of `versus_spatialreg.py`."""

import itertools
from time import perf_counter

import numpy as np
import pandas as pd

import kriglet as kg
from kriglet.covariances.structure import parameters_of
from kriglet.domains.choice import domain_for
from kriglet.linalg.sparse import SparsePattern
from kriglet.model.effects import Setting
from kriglet.runtime.threads import single_threaded_blas
from kriglet.solvers.interface import Detail
from kriglet.solvers.planning import plan_field


def fit(family, pairs, covariate, response):
    """From the pairs of neighbours to the table of coefficients."""
    table = pd.DataFrame({"id": np.arange(len(response)), "x": covariate, "y": response})

    def work():
        options = {"covariance": getattr(kg, family)(), "method": "ml", "check_scales": False}
        result = kg.fit("y ~ x", table, coords="id", domain=kg.Lattice(pairs), **options)
        return result.parameters.loc["dependence", "estimate"], result.loglik

    return work


def likelihood(vertices, triangles, smoothness):
    """The work returns its own time, and that of the factorisations within it."""

    count, spent, factorise = len(vertices), [0.0], SparsePattern.factorise
    nodes = domain_for(kg.Mesh(vertices, triangles), ("x", "y"), None, count)
    columns = np.random.default_rng(0).normal(size=(count, 3))
    plan = plan_field(kg.Markov(), vertices, nodes=nodes)
    ranges = (5 * nodes.edge * 1.01**step for step in itertools.count())  # never the same, so that nothing is reused

    def timed(pattern, values):
        start = perf_counter()
        factor = factorise(pattern, values)
        spent[0] += perf_counter() - start
        return factor

    @single_threaded_blas()
    def work():
        setting = Setting(parameters_of(kg.Matern(1.0, next(ranges), smoothness), 0.1))
        start, spent[0] = perf_counter(), 0.0
        plan.at(setting).sums(plan.arrange(columns), Detail.VALUE)
        return perf_counter() - start, spent[0]

    work()  # orders the elimination, which a fit does once
    SparsePattern.factorise = timed
    return work
