"""Families and links by the names that users give."""

from typing import Literal

from kriglet.arguments import check_choice
from kriglet.errors import InputError
from kriglet.model.families.amounts import Gamma, LogNormal
from kriglet.model.families.counts import NegativeBinomial, Poisson
from kriglet.model.families.delta import Delta
from kriglet.model.families.family import Family
from kriglet.model.families.links import LOGIT
from kriglet.model.families.measurements import Gaussian, Student
from kriglet.model.families.proportions import Beta, Binomial
from kriglet.model.families.tweedie import Tweedie

FamilyName = Literal[
    "gaussian",
    "poisson",
    "negative_binomial",
    "binomial",
    "gamma",
    "tweedie",
    "beta",
    "student",
    "delta_gamma",
    "delta_lognormal",
]
LinkName = Literal["identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt"]

_EVERY: tuple[type[Family], ...] = (
    Gaussian,
    Poisson,
    NegativeBinomial,
    Binomial,
    Gamma,
    Tweedie,
    Beta,
    Student,
    LogNormal,
)
_BY_NAME = {each.name: each for each in _EVERY}


def family_named(name: str, link: str | None = None) -> Family | Delta:
    """In a delta model, the link is that of the amount."""
    check_choice("family", name, FamilyName)
    if name.startswith("delta_"):
        return Delta(Binomial(LOGIT), part_named(name.removeprefix("delta_"), link))
    return part_named(name, link)


def part_named(name: str, link: str | None = None) -> Family:
    """A family with one linear predictor, which may be a part of a delta model."""
    family = _BY_NAME[name]
    for each in family.links:
        if link is None or link == each.name:
            return family(each)
    choices = " or ".join(repr(each.name) for each in family.links)
    raise InputError(f"The link of the {name} family must be {choices}; got {link!r}.")
