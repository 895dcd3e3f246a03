"""The document of a saved model, in format version 2. docs/saved-models.md describes it.

These types are the format. They name nothing of the classes that a fit works with, so those can change freely. A key
that a later release adds gets a default: earlier files then still open, and a file that does not use it omits it.
"""

import math
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from kriglet.state import pack, unpack

FORMAT, VERSION = "kriglet model", 2

Arrays = dict[str, np.ndarray]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Label = str | bool | int | float
Number = float | Literal["nan", "inf", "-inf"]
"""JSON has no numbers that are not finite, so those are text. `float` reads either."""
_Whole = Annotated[int, Meta(ge=-(2**62), le=2**62)]
_Type = TypeVar("_Type")


class Unsupported(Exception):
    """A sound file asks for something that this release lacks. The message names it."""


class State:
    """What a domain or a transform keeps of itself, and checks when it is given it back."""

    def __init__(self, value: dict[Any, Any]) -> None:
        self.value = value


class Part(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """An unknown key could change what the others mean, so it is never passed over."""


class Column(Part):
    name: str | None
    values: np.ndarray  # with labels, their positions
    labels: list[Label] | None = None
    categorical: bool = False


class Table(Part):
    index: Column
    columns: list[Column]


class Choice(Part):
    """A call of a public class, such as a covariance or a solver."""

    kind: str
    options: "dict[str, bool | _Whole | float | str | list[str] | Choice | None]"


class Specification(Part):
    domain: Choice | None  # a continuous space, or None if there are `nodes`
    nodes: State | None
    covariance: Annotated[list[Choice], Meta(min_length=1)]
    nugget: Annotated[float, Meta(ge=0)] | None
    persistent: Choice | None
    solver: Choice
    method: Literal["reml", "ml"]
    axis_scales: list[float] | None
    chosen: list[str]
    recognises_stations: bool
    calibrates_original_scale: bool = True


class Design(Part):
    formula: str
    column_names: list[str]
    term_kinds: list[str]
    coords: Annotated[list[str], Meta(min_length=1, max_length=3)]
    replicate: str | None
    replicate_labels: list[Label]
    error_variance: str | None
    time: str | None
    has_dates: bool
    calendar: str | None
    drivers: dict[str, tuple[float, float, float, float]]  # the columns on which the covariance depends
    crs: str | None
    centroids: bool
    levels: dict[str, list[Label]]
    truth_values: list[str]
    spellings: dict[str, dict[str, Label]]
    transforms: dict[str, State]


class Places(Part):
    """Where in its file each row stood, whether it was used or not."""

    noun: Literal["line", "row"]
    numbers: np.ndarray


class Reading(Part):
    missing: dict[str, list[str]]
    encoding: str | None
    places: Places | None
    notes: list[str]
    dropped: dict[str, Count]
    dropped_count: Count
    copies: Count


class Rows(Part):
    table: Table
    geographic: bool | None
    response: np.ndarray
    design: np.ndarray
    offset: np.ndarray
    coordinates: np.ndarray
    features: np.ndarray
    replicate: np.ndarray
    error_variance: np.ndarray
    groups: np.ndarray
    multipliers: np.ndarray
    trials: np.ndarray | None = None
    censoring: np.ndarray | None = None


class Finding(Part):
    scale_p: Number
    broad: Number
    broad_lower: Number
    broad_upper: Number
    broad_p: Number
    length: Number
    order: Number
    denoise: bool
    by_scale: Table


class Response(Part):
    family: str
    link: str
    design: Design
    reading: Reading
    rows: Rows
    coefficients: Table
    tests: Table
    findings: dict[str, Finding]
    not_checked: dict[str, str]
    origin: Rows | None = None  # the rows that gave the centre, stations and knots, if they are not `rows`
    fixed: dict[str, float] = {}  # those of the family's parameters that were given
    marginal: "Marginal | None" = None  # if it is one of several


class Parameter(Part):
    kind: str
    value: float
    component: Count | None = None
    column: str = ""
    position: Count | None = None  # along the axes of the estimate's derivatives and information, if it has them
    at_bound: Literal["lower", "upper"] | None = None


class Effect(Part):
    name: str  # "field", "persistent", or a term of the formula
    parameters: list[Parameter]


class Setting(Part):
    effects: list[Effect]
    jitter: float
    unresolved: float


class Alternative(Part):
    weight: Annotated[float, Meta(gt=0, le=1)]
    setting: Setting


class Stacking(Part):
    shares: list[float]  # of the rows, for each coarse fit
    settings: list[Setting]
    isolations: np.ndarray
    weights: np.ndarray
    inflation: np.ndarray
    plain_error: float
    stacked_error: float


class Working(Part):
    """The Gaussian model that stands in for a fit with a family."""

    response: np.ndarray
    noise: np.ndarray
    coefficients: np.ndarray
    covariance_root: np.ndarray
    held_out_mean: np.ndarray
    held_out_variance: np.ndarray


class Estimate(Part):
    loglik: Number
    spatial_gain: Number
    converged: bool
    jitter: float
    metric: np.ndarray | None
    coefficients: np.ndarray  # those of each response in turn
    covariance_root: np.ndarray
    relative_derivatives: np.ndarray
    information: np.ndarray
    unresolved: float = 0.0  # the field's variance between the nodes that a fixed nugget leaves, as a share
    log_prior: float | None = None  # at the estimate, if the parameters had priors
    stacking: Stacking | None = None
    working: Working | None = None
    alternatives: list[Alternative] = []  # the covariances over which predictions are averaged


class Results(Part):
    parameters: Table
    tried: dict[str, Number]
    quoted_effect: Literal["broad", "fine"] | None
    ignores_persistence: bool
    notes: list[str]


class Marginal(Part):
    """What the fit of several responses says of one, as a document of that response alone would hold it."""

    scale: Annotated[float, Meta(gt=0)]  # by which the response is divided in the document's own estimate
    specification: Specification
    effects: list[Effect]
    estimate: Estimate
    results: Results


class Document(Part):
    format: str
    version: int
    written_by: str
    responses: Annotated[list[Response], Meta(min_length=1)]
    specification: Specification
    effects: list[Effect]
    estimate: Estimate
    results: Results
    fingerprints: list[str]  # of the files that the model was fitted to, which no output may replace
    # A delta model is saved as its first part, with the data as observed in `origin`, and its second part here.
    positive: "Document | None" = None


def number(value: float) -> Any:
    """The value as a `Number`."""
    return float(value) if math.isfinite(value) else str(float(value))


def encode(value: Any) -> tuple[Any, Arrays]:
    """Strict JSON, and the arrays that it refers to by name."""
    arrays: Arrays = {}

    def packed(leaf: Any) -> Any:
        return pack(leaf.value if isinstance(leaf, State) else leaf, arrays)

    return msgspec.to_builtins(value, enc_hook=packed), arrays


def decode(json: Any, arrays: Arrays, kind: type[_Type]) -> _Type:
    def unpacked(leaf: type, packed: Any) -> Any:
        value = unpack(packed, arrays)
        return State({**value}) if leaf is State else value

    try:
        return msgspec.convert(json, kind, dec_hook=unpacked)
    except msgspec.ValidationError as error:
        if key := str(error).partition("Object contains unknown field ")[2]:
            raise Unsupported(f"the key {key.replace(' - at ', ' in ')}") from error
        raise
