"""The summary of a fit of several responses."""

from dataclasses import dataclass, replace

from kriglet.confounding.joint_analysis import JointAnalysis, one_of_several
from kriglet.covariances.coregional.process import own_shape
from kriglet.covariances.matern import RANGE, SMOOTHNESS, practical_range
from kriglet.inference.responses.marginal import processes
from kriglet.io.naming import listing
from kriglet.model.effects import FIELD
from kriglet.report.families import summaries
from kriglet.report.summary import Summary, Table, bic_table, likelihood_line, paragraphs
from kriglet.wording import significant

_MOST_IN_LIST = 4  # responses; the correlations of more are printed as matrices
_SHARED_FACTS = ("Sites (", "REML log-likelihood", "ML log-likelihood")


@dataclass(frozen=True)
class JointSummary:
    facts: list[str]
    responses: dict[str, Summary]
    correlations: list[Table]
    choices: Table
    notes: list[str]

    @classmethod
    def of(cls, analysis: JointAnalysis) -> "JointSummary":
        own = {name: summaries(each)[""] for name, each in analysis.responses.items()}
        first, model, estimate = next(iter(own.values())), analysis.model, analysis.estimate
        facts = [
            f"{len(own)} responses, with {len(model.points):,} values in {len(model.stack.rows_by_sample):,} samples",
            *(each for each in first.facts if each.startswith(_SHARED_FACTS[0])),
            f"Covariance: {analysis.structure}",
            likelihood_line(model, estimate),
        ]
        shared = [*first.assumptions, *model.observations.notes, one_of_several(list(own))]
        common = [a for a in shared if all(a in each.cautions + each.assumptions for each in own.values())]
        return cls(
            facts,
            {name: _without(each, common) for name, each in own.items()},
            _correlations(analysis),
            bic_table(analysis.tried),
            [*_notes(analysis), *(each for each in common if each != one_of_several(list(own)))],
        )

    def __str__(self) -> str:
        own = [f"{name}\n{'=' * len(name)}\n{each}" for name, each in self.responses.items()]
        together = [*self.correlations, self.choices, paragraphs("Notes", self.notes)]
        heading = "Between the responses"
        between = f"{heading}\n{'=' * len(heading)}\n" + "\n\n".join(filter(None, map(str, together)))
        return "\n\n".join(["\n".join(self.facts), *own, between])


def _without(summary: Summary, common: list[str]) -> Summary:
    return replace(
        summary,
        facts=[each for each in summary.facts if not each.startswith(_SHARED_FACTS)],
        next_steps=[each for each in summary.next_steps if "refit_smoothed" not in each],
        cautions=[each for each in summary.cautions if each not in common],
        assumptions=[each for each in summary.assumptions if each not in common],
    )


def _correlations(analysis: JointAnalysis) -> list[Table]:
    table, names = analysis.correlations, list(analysis.responses)
    if len(names) <= _MOST_IN_LIST:
        labels = [f"{scale}: {first} and {second}" for scale, first, second in table.index]
        return [Table.of("Correlations at each scale, with 95% intervals", table.set_axis(labels).round(4))]
    found = []
    for scale, rows in table["estimate"].groupby(level="scale", sort=False):
        matrix = rows.droplevel("scale").unstack(0).reindex(index=names[1:], columns=names[:-1]).round(2)
        found.append(Table.of(f"Correlations: {scale} (their intervals are in .correlations)", matrix))
    return found


def _notes(analysis: JointAnalysis) -> list[str]:
    names, field = list(analysis.responses), processes(analysis.model, analysis.estimate.setting.values)[FIELD]
    notes = []
    if len(field.components) > 1 and {f"field {k + 1}" for k in range(len(field.components))} & set(
        analysis.correlations.index.get_level_values("scale")
    ):
        shapes = (own_shape(field.values, k, 0) for k in range(len(field.components)))
        reaches = (significant(practical_range(each[RANGE], each[SMOOTHNESS]), 3) for each in shapes)
        notes.append(f"The fields have practical ranges of about {listing(reaches, 20)}, in that order.")
    pairs = analysis.model.stack.pairs
    if apart := [f"{a} and {b}" for i, a in enumerate(names) for j, b in enumerate(names) if i < j and not pairs[i, j]]:
        notes.append(f"No sample has both {'; nor both '.join(apart[:3])}, so only their fields' correlation shows.")
    notes.append(
        "Each response is predicted from the data of all. At the site of a sample that lacks it, that includes what "
        "the other responses there tell of its nugget."
    )
    if any(each.findings for each in analysis.responses.values()):
        notes.append("The scale check is made on each response alone.")
    return notes
