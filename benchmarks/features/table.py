"""The measurements as a Markdown table, with what misses a target."""

from itertools import pairwise

LEAD, PEER_SECONDS, GROWTH = 2, 1.0, 15
# Below these, a ratio would show only the noise of the clock and of the allocator.
_LEAST_SECONDS, _LEAST_MEGABYTES = 0.02, 20


def markdown(series, clock):
    """`series` maps a feature, interface, layout and number of covariates to its records by size."""
    lines = [
        "| Feature | Data | Seconds by size | MB | Growth: time, memory | Peer's time / kriglet's | Misses |",
        "|---|---|---|---|---|---|---|",
    ]
    for (feature, interface, layout, covariates), records in series.items():
        name = feature.name + (" (command)" if interface == "command" else "")
        name += f" (to {feature.sizes[-1]:,} rows)" * (feature.sizes[-1] < 200_000)
        costs = {size: record["own"] for size, record in records.items() if "own" in record}
        misses = [f"failed at {size:,}: {record['error']}" for size, record in records.items() if "error" in record]
        misses += [f"stopped at {size:,}" for size, cost in costs.items() if cost["stopped"]]
        growth, leads = _growth(costs, clock), _leads(records, clock)
        if growth and max(growth) > GROWTH and not feature.factorises:
            misses.append("growth")
        misses += [f"lead at {size:,}" for size, (lead, theirs) in leads.items() if _is_short(lead, theirs, clock)]
        ratios = [f"{'>' * theirs['stopped']}{_rounded(lead)}" for lead, theirs in leads.values()]
        cells = [
            name,
            f"{layout}, {covariates}",
            " / ".join(">" * cost["stopped"] + _rounded(cost[clock]) for cost in costs.values()),
            f"{costs[max(costs)]['megabytes']:.0f}" if costs else "",
            ", ".join(f"{each:.0f}" if each >= 1 else "<1" for each in growth or []),
            f"{feature.peer.split()[0]} {' / '.join(ratios)}" if leads else "",
            "; ".join(misses),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _growth(costs, clock):
    """Of time and memory, over the last step to ten times the rows."""
    steps = [(costs[small], costs[large]) for small, large in pairwise(costs) if large == 10 * small]
    if not steps:
        return None
    small, large = steps[-1]
    return [
        large[key] / max(small[key], least) for key, least in ((clock, _LEAST_SECONDS), ("megabytes", _LEAST_MEGABYTES))
    ]


def _leads(records, clock):
    # A stopped peer's processor time includes its start-up.
    return {
        size: (min(record["peer"][clock], record["peer"]["wall"]) / record["own"][clock], record["peer"])
        for size, record in records.items()
        if "peer" in record
    }


def _is_short(lead, theirs, clock):
    return lead < LEAD and theirs[clock] > PEER_SECONDS


def _rounded(number):
    return f"{number:.0f}" if number >= 10 else f"{number:.1f}" if number >= 1 else f"{number:.2f}"
