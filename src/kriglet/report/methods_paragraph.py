"""How a fit was made, as a paragraph for a paper, with its references and the versions that computed it."""

import platform
from importlib import metadata

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.autoregressions import CAR_DEPENDENCE, MIXING, SAR_DEPENDENCE
from kriglet.covariances.names import describe
from kriglet.version import __version__

_WORKS = {
    "Besag, 1974": "Spatial interaction and the statistical analysis of lattice systems. "
    "Journal of the Royal Statistical Society B 36, 192-225.",
    "Bolin and Wallin, 2024": "Spatial confounding under infill asymptotics. arXiv:2403.18961.",
    "Dubrule, 1983": "Cross validation of kriging in a unique neighborhood. Mathematical Geology 15, 687-699.",
    "Furrer, Genton and Nychka, 2006": "Covariance tapering for interpolation of large spatial datasets. "
    "Journal of Computational and Graphical Statistics 15, 502-523.",
    "Gneiting and Raftery, 2007": "Strictly proper scoring rules, prediction, and estimation. "
    "Journal of the American Statistical Association 102, 359-378.",
    "Guinness, 2021": "Gaussian process learning via Fisher scoring of Vecchia's approximation. "
    "Statistics and Computing 31, 25.",
    "Kaufman, Schervish and Nychka, 2008": "Covariance tapering for likelihood-based estimation in large spatial "
    "data sets. Journal of the American Statistical Association 103, 1545-1555.",
    "Lindgren, Rue and Lindström, 2011": "An explicit link between Gaussian fields and Gaussian Markov random fields: "
    "the stochastic partial differential equation approach. Journal of the Royal Statistical Society B 73, 423-498.",
    "Patterson and Thompson, 1971": "Recovery of inter-block information when block sizes are unequal. "
    "Biometrika 58, 545-554.",
    "Satterthwaite, 1946": "An approximate distribution of estimates of variance components. "
    "Biometrics Bulletin 2, 110-114.",
    "Vecchia, 1988": "Estimation and model identification for continuous spatial processes. "
    "Journal of the Royal Statistical Society B 50, 297-312.",
    "Whittle, 1954": "On stationary processes in the plane. Biometrika 41, 434-449.",
}
_LIBRARIES = ("NumPy", "SciPy", "Numba", "pandas", "formulaic", "Matplotlib")


def methods_paragraph(analysis: Analysis, validation_scheme: str | None) -> str:
    model, setting = analysis.model, analysis.estimate.setting
    data, solver = model.observations, model.plan.solver
    covariance = f"The error's covariance ({describe(setting.values)})"
    if len(analysis.tried) > 1:
        covariance += f" was chosen by BIC among {len(analysis.tried)} candidates, and"
    likelihood = "maximum likelihood"
    if model.specification.method == "reml":
        likelihood = f"restricted {likelihood} (Patterson and Thompson, 1971)"
    sentences = [
        f"The spatial regression {data.info.formula} was fitted to {len(data.response):,} observations with kriglet.",
        f"{covariance} was estimated by {likelihood}." if setting.free else f"{covariance} was fixed in advance.",
    ]
    if model.nodes:
        sentences.append(_on_nodes(analysis))
    if sources := solver.sources:
        sentences.append(f'The likelihood was computed with the solver "{solver}" ({sources}).')
    sentences.append(
        "Coefficients were estimated by generalised least squares (GLS), with approximate degrees of freedom for "
        "their intervals (Satterthwaite, 1946)."
    )
    if analysis.findings:
        sentences.append(
            "Because GLS can mislead when the response follows a smoother or rougher version of a covariate (Bolin "
            "and Wallin, 2024), slopes were compared across spatial scales by a score test on blurred copies of the "
            "covariates, and a slope over wide areas was estimated together with the smoothing."
        )
    sentences.append("Predictions are by universal kriging, which takes the covariance parameters as known.")
    if validation_scheme:
        source = " (Dubrule, 1983)" * (validation_scheme == "leave-one-out")
        sentences.append(
            f"They were checked by {validation_scheme} cross-validation{source} with proper scores (Gneiting and "
            "Raftery, 2007)."
        )
    return " ".join(sentences)


def _on_nodes(analysis: Analysis) -> str:
    info, values = analysis.model.observations.info, analysis.estimate.setting.values
    if not info.areas:
        field = "a Whittle-Matérn field by linear finite elements (Lindgren, Rue and Lindström, 2011)"
    elif SAR_DEPENDENCE.of(0) in values:
        field = "a simultaneous autoregression with weights that sum to 1 in each row (Whittle, 1954)"
    elif CAR_DEPENDENCE.of(0) in values:
        field = "a conditional autoregression with weights 0 or 1 (Besag, 1974)"
    elif MIXING.of(0) in values:
        field = "a scaled intrinsic conditional autoregression plus an independent effect for each area (BYM2)"
    elif not analysis.field.matern_shapes:
        field = "an intrinsic conditional autoregression"
    else:
        field = "the Whittle-Matérn field of the graph Laplacian"
    return f"The error was modelled as {field}, on {analysis.model.specification.domain.describe(len(info.coords))}."


def references(paragraph: str) -> list[str]:
    return [f"{authors}. {work}" for authors, work in _WORKS.items() if authors in paragraph]


def versions() -> list[str]:
    libraries = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
    return [f"kriglet {__version__}", f"Python {platform.python_version()}", *libraries]
