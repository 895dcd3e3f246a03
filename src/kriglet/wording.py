"""Numbers and units as summaries and plots write them."""

from kriglet.confounding.analysis import Analysis


def significant(value: float, digits: int = 3) -> str:
    """Rounded for reading, without an exponent for everyday sizes."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value:.{digits}g}"


def distance_units(analysis: Analysis) -> str:
    info = analysis.model.observations.info
    if info.areas:
        return "steps between neighbours"
    if analysis.model.specification.domain.geographic:
        return "km"
    return info.units.get(info.coords[0], f"units of {', '.join(info.coords)}")


def p_value(name: str, p: float) -> str:
    return f"{name} < 0.001" if p < 0.001 else f"{name} = {p:.2g}"
