"""The effects' parameters and the estimate as parts of a saved model, and back."""

from collections.abc import Mapping
from operator import attrgetter

import msgspec

from kriglet.covariances.names import FAMILY
from kriglet.covariances.parameters import KINDS, Parameter
from kriglet.inference.gls import Alternative, Estimate
from kriglet.inference.model import Model
from kriglet.inference.stacking import CoarseFit, Stacking
from kriglet.inference.working import Working
from kriglet.model.effects import FIELD, Setting
from kriglet.storage import schema

# A term of a formula always has brackets, so it cannot have one of these names.
_NAMES = {FIELD: "field", FAMILY: "family"}
_EFFECTS = {text: effect for effect, text in _NAMES.items()}
_LEARNED = ("isolations", "weights", "inflation", "plain_error", "stacked_error")


def saved_effects(model: Model, estimate: Estimate) -> list[schema.Effect]:
    return _saved_effects(model, estimate.setting, estimate.at_bounds)


def _saved_effects(model: Model, setting: Setting, at_bounds: Mapping[Parameter, str]) -> list[schema.Effect]:
    names = [effect.name for effect in model.effects] + [FAMILY] * any(each.effect == FAMILY for each in setting.values)
    effects = {name: schema.Effect(_NAMES.get(name, name), []) for name in names}
    positions = {each: k for k, each in enumerate(setting.free)}
    for each, value in setting.values.items():
        bound = at_bounds.get(each)
        saved = schema.Parameter(each.kind.key, value, each.component, each.column, positions.get(each), bound)  # type: ignore[arg-type]
        effects[each.effect].parameters.append(saved)
    return list(effects.values())


def saved_estimate(model: Model, estimate: Estimate) -> schema.Estimate:
    return schema.Estimate(
        loglik=schema.number(estimate.loglik),
        spatial_gain=schema.number(estimate.spatial_gain),
        converged=estimate.converged,
        jitter=estimate.setting.jitter,
        unresolved=estimate.setting.unresolved,
        metric=model.metric,
        coefficients=estimate.coefficients,
        covariance_root=estimate.covariance_root,
        relative_derivatives=estimate.relative_derivatives,
        information=estimate.information,
        log_prior=estimate.log_prior,
        stacking=_saved_stacking(model, estimate.stacking) if estimate.stacking else None,
        working=schema.Working(**vars(estimate.working)) if estimate.working else None,
        alternatives=[schema.Alternative(weight, saved_setting(model, each)) for weight, each in estimate.alternatives],
    )


def saved_setting(model: Model, setting: Setting) -> schema.Setting:
    return schema.Setting(_saved_effects(model, setting, {}), setting.jitter, setting.unresolved)


def loaded_setting(saved: schema.Setting) -> Setting:
    """Its parameters all count as fixed."""
    values = {_address(each, effect.name): each.value for effect in saved.effects for each in effect.parameters}
    return Setting(values, (), saved.jitter, saved.unresolved)


def _saved_stacking(model: Model, stacking: Stacking) -> schema.Stacking:
    settings, learned = [saved_setting(model, fit.setting) for fit in stacking.fits], attrgetter(*_LEARNED)(stacking)
    return schema.Stacking([fit.share for fit in stacking.fits], settings, *learned)


def _loaded_stacking(saved: schema.Stacking) -> Stacking:
    fits = (CoarseFit(share, loaded_setting(each)) for share, each in zip(saved.shares, saved.settings, strict=True))
    return Stacking(tuple(fits), *attrgetter(*_LEARNED)(saved))


def loaded_estimate(saved: schema.Estimate, effects: list[schema.Effect]) -> Estimate:
    parameters = {_address(each, effect.name): each for effect in effects for each in effect.parameters}
    free = {each.position: address for address, each in parameters.items() if each.position is not None}
    values = {address: each.value for address, each in parameters.items()}
    return Estimate(
        setting=Setting(values, tuple(free[k] for k in range(len(free))), saved.jitter, saved.unresolved),
        loglik=float(saved.loglik),
        spatial_gain=float(saved.spatial_gain),
        converged=saved.converged,
        at_bounds={address: each.at_bound for address, each in parameters.items() if each.at_bound},
        coefficients=saved.coefficients,
        covariance_root=saved.covariance_root,
        relative_derivatives=saved.relative_derivatives,
        information=saved.information,
        log_prior=saved.log_prior,
        stacking=_loaded_stacking(saved.stacking) if saved.stacking else None,
        working=Working(**msgspec.structs.asdict(saved.working)) if saved.working else None,
        alternatives=tuple(Alternative(each.weight, loaded_setting(each.setting)) for each in saved.alternatives),
    )


def _address(saved: schema.Parameter, effect: str) -> Parameter:
    if saved.kind not in KINDS:
        raise schema.Unsupported(f"the parameter {saved.kind!r}")
    return KINDS[saved.kind].of(saved.component, saved.column, _EFFECTS.get(effect, effect))
