"""The measurements as a Markdown table with a row for each feature and interface, and a list of what is flagged."""

from itertools import pairwise

from features.schedule import INTERFACES

LEAD, PEER_SECONDS = 2, 1.0
_EXCESS = 1.5  # times the growth that a feature's method should have
# Below these, a ratio would show only the noise of the clock and of the allocator.
_LEAST_SECONDS, _LEAST_MEGABYTES = 0.02, 20


def markdown(features, records, clock):
    """`records` has that of each cell, or None if it was not measured. A row shows the variant that is slowest."""
    series = {}
    for cell, record in sorted(records.items(), key=lambda item: item[0].rows):
        if record:
            variants = series.setdefault((cell.feature, cell.interface), {})
            variants.setdefault(f"{cell.layout}, {cell.covariates}", {})[cell.rows] = record
    lines = [
        "| Feature | Data | Most rows | Seconds by size | MB | Growth: time, memory | Peer's time / kriglet's |",
        "|---|---|---|---|---|---|---|",
    ]
    flags = []
    for feature, interface in ((feature, interface) for feature in features for interface in INTERFACES):
        name, variants = feature.name + " (command)" * (interface == "command"), series.get((feature, interface), {})
        flags += [f"- {name} ({data}): {flag}" for data in variants for flag in _flags(feature, variants[data], clock)]
        if timed := [data for data in variants if _costs(variants[data])]:
            slowest = max(timed, key=lambda data: max((rows, a[clock]) for rows, a in _costs(variants[data]).items()))
            lines.append(f"| {' | '.join([name, slowest, *_figures(feature, variants[slowest], clock)])} |")
    measured = f"{sum(map(bool, records.values()))} of {len(records)} cells were measured."
    return "\n".join([*lines, "", f"{measured} {'Flagged:' if flags else 'None is flagged.'}", *flags])


def _figures(feature, records, clock):
    costs, leads = _costs(records), _leads(records, clock)
    ratios = (">" * theirs["stopped"] + _rounded(lead) for lead, theirs in leads.values())
    return [
        f"{max(costs):,}",
        " / ".join(">" * cost["stopped"] + _rounded(cost[clock]) for cost in costs.values()),
        f"{costs[max(costs)]['megabytes']:.0f}",
        ", ".join(f"{each:.0f}" if each >= 1 else "<1" for each in _growth(costs, clock)),
        f"{feature.peer.split()[0]} {' / '.join(ratios)}" if leads else "",
    ]


def _flags(feature, records, clock):
    costs = _costs(records)
    yield from (f"failed at {rows:,} rows: {each['error']}" for rows, each in records.items() if "error" in each)
    yield from (f"stopped at {rows:,} rows" for rows, cost in costs.items() if cost["stopped"])
    for what, growth in zip(("time", "memory"), _growth(costs, clock), strict=False):
        if growth > _EXCESS * feature.growth:
            yield f"{growth:.0f} times the {what} for ten times the rows"
    for rows, (lead, theirs) in _leads(records, clock).items():
        if lead < LEAD and theirs[clock] > PEER_SECONDS:
            yield f"a lead of {lead:.1f} at {rows:,} rows"


def _costs(records):
    return {rows: record["own"] for rows, record in records.items() if "own" in record}


def _growth(costs, clock):
    """Of time and memory, over the last step to ten times the rows."""
    steps = [(costs[small], costs[large]) for small, large in pairwise(costs) if large == 10 * small]
    floors = {clock: _LEAST_SECONDS, "megabytes": _LEAST_MEGABYTES}
    return [large[key] / max(small[key], least) for small, large in steps[-1:] for key, least in floors.items()]


def _leads(records, clock):
    # A stopped peer's processor time includes its start-up.
    return {
        rows: (min(record["peer"][clock], record["peer"]["wall"]) / record["own"][clock], record["peer"])
        for rows, record in records.items()
        if "peer" in record
    }


def _rounded(number):
    return f"{number:.0f}" if number >= 10 else f"{number:.1f}" if number >= 1 else f"{number:.2f}"
