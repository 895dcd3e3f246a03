"""The options that choose a covariance and a solver."""

from functools import reduce
from operator import add
from typing import Any

import kriglet as kg
from kriglet.cli.options import take


def take_covariance(options: dict[str, Any]) -> Any:
    """Take out the options that describe a covariance. With none of them, it is chosen from the data."""
    fixed = take(options, "variance", "range", "support", "smoothness")
    structure = {name: value for name in ("anisotropic", "variance_by", "range_by") if (value := options.pop(name))}
    count = options.pop("components")
    model, own = options.pop("autoregression"), take(options, "mixing", "level_variance")
    for name, owners in {"mixing": ["bym2"], "level_variance": ["bym2", "intrinsic"]}.items():
        if name in own and model not in owners:
            raise kg.InputError(f"--{name.replace('_', '-')} needs --autoregression {' or '.join(owners)}.")
    if model:
        if structure or count or fixed.keys() - {"variance"}:
            raise kg.InputError(
                "--autoregression takes --variance and --nugget, but no option of a Matérn or Wendland."
            )
        return (
            kg.CAR(**fixed, **own, intrinsic=True)
            if model == "intrinsic"
            else getattr(kg, model.upper())(**fixed, **own)
        )
    if not (fixed or structure or count):
        return None
    if count and count > 1 and fixed.keys() - {"smoothness"}:
        raise kg.InputError("--variance, --range and --support fix a single component; in Python each has its own.")
    if {"range", "support"} <= fixed.keys():
        raise kg.InputError("--range belongs to a Matérn covariance and --support to a Wendland; give only one.")
    return reduce(add, [(kg.Wendland if "support" in fixed else kg.Matern)(**fixed, **structure)] * (count or 1))


def take_solver(options: dict[str, Any]) -> Any:
    """Take out the options that describe a solver. One of a solver's own options is enough to choose it."""
    name, settings = options.pop("solver"), {}
    for owner, own in {"vecchia": ["neighbors"], "tapered": ["taper", "entries", "likelihood"]}.items():
        if given := take(options, *own):
            if name not in (None, owner):
                raise kg.InputError(f"--{next(iter(given))} belongs to the {owner} solver, not the {name} one.")
            name, settings = owner, given
    if {"taper", "entries"} <= settings.keys():
        raise kg.InputError("--taper and --entries both set the taper's support; give only one.")
    if "taper" in settings:
        settings["taper"] = kg.Wendland(support=settings["taper"])
    return name and getattr(kg, name.title())(**settings)
