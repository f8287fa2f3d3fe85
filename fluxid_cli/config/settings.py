"""Every key that a user can set, with its type and bounds. The defaults are in `conf/`."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, defstruct, structs

from fluxid_cli.pde.flux_laws import FLUX_LAWS, FluxLaw
from fluxid_cli.registry import APPLICATION_FLAGS, APPLICATIONS

if TYPE_CHECKING:
    from fluxid_cli.inference.samplers.base import Sampler

MAX_READINGS = 1_000_000  # heuristic, to bound memory and run time
# Added to horizon / interval, so that rounding error does not drop the last time.
TIME_COUNT_TOLERANCE = 1e-9
USER_LAW_NAME = "own"  # the value of `law` when the Python interface is given a function

# The bounds also reject NaN and infinity.
Number = Annotated[float, Meta(ge=-1e100, le=1e100)]
Positive = Annotated[float, Meta(ge=1e-100, le=1e100)]
NonNegative = Annotated[float, Meta(ge=0, le=1e100)]
Interval = tuple[Number, Number]
Numbers = Annotated[tuple[Number, ...], Meta(max_length=100_000)]
Positions = Annotated[tuple[Number, ...], Meta(min_length=1, max_length=10_000)]
NodeCount = Annotated[int, Meta(ge=8, le=1025)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A mapping in the config. Each field is a key, and any other key is an error."""


class Chi(Section, frozen=True):
    """The parameter χ of the true flux. It is a config group, so `chi=200` selects it."""

    value: Number


class Truth(Section, frozen=True, kw_only=True, tag_field="law"):
    """The true conservation law of a simulated experiment. `law` selects the subclass."""

    # Each is one number, or values that are evenly spaced over the range of c or over the domain.
    diffusion: NonNegative | Annotated[tuple[NonNegative, ...], Meta(min_length=2)] = 0.0
    source: Number | Annotated[tuple[Number, ...], Meta(min_length=2)] = 0.0

    @property
    def law(self) -> str:
        return str(self.__struct_config__.tag)


class TableTruth(Truth, frozen=True, tag="table"):
    path: str
    scale: Positive = 1.0


class SampledTruth(Truth, frozen=True, tag="sampled"):
    values: Annotated[tuple[Number, ...], Meta(min_length=2, max_length=100_000)]


class PriorTruth(Truth, frozen=True, tag="prior"):
    pass


def _define_truth_section(name: str, law: FluxLaw) -> type:
    """A law's section has a key for each of its parameters, except χ, which has its own group."""
    bounds = {
        key: Meta(ge=low, le=high) for key, (low, high) in law.truth_bounds.items() if key != "chi"
    }
    fields = [(key, Annotated[float, meta]) for key, meta in bounds.items()]
    return defstruct(name, fields, bases=(Truth,), frozen=True, tag=name)


if TYPE_CHECKING:
    AnyTruth = Truth
else:
    AnyTruth = reduce(
        or_,
        map(_define_truth_section, FLUX_LAWS, FLUX_LAWS.values()),
        TableTruth | SampledTruth | PriorTruth,
    )


class InitialState(Section, frozen=True):
    """A piecewise constant c: its `levels`, and the positions of the `edges` between them."""

    levels: Numbers | None
    edges: Numbers | None


class BoundarySeries(Section, frozen=True, omit_defaults=True):
    """One of `values`, `feed` and `flow`. Its i-th number holds from `times[i]` on."""

    times: Numbers = (0.0,)
    values: Numbers | Number | None = None
    feed: Numbers | Number | None = None
    flow: Numbers | Number | None = None

    def get_series(self) -> dict[str, tuple[float, ...]]:
        """Return those of `values`, `feed` and `flow` that are set, each as a tuple."""
        candidates = {"values": self.values, "feed": self.feed, "flow": self.flow}
        return {
            name: value if isinstance(value, tuple) else (value,)
            for name, value in candidates.items()
            if value is not None
        }


BoundarySetting = Literal["open", "wall", "measured", "auto"] | Number | BoundarySeries


class BoundarySettings(Section, frozen=True):
    left: BoundarySetting
    right: BoundarySetting


class ObservationSettings(Section, frozen=True):
    """The sensors and the sampling times of a simulated experiment."""

    sensors: Positions
    width: NonNegative
    interval: Positive
    horizon: Positive
    rates: bool
    sensor_weight: NonNegative
    mixing_zone_weight: NonNegative
    mixing_zone_margin: Annotated[float, Meta(gt=0, lt=0.5)]


class SimulatedNoise(Section, frozen=True):
    sigma: Positive
    infer: bool
    applies_to: Literal["data_vector", "readings"]
    model_error: ClassVar[bool] = False  # simulated noise is independent and Gaussian


class MeasuredNoise(Section, frozen=True):
    sigma: Positive | None
    model_error: bool


class PriorSettings(Section, frozen=True, tag_field="name"):
    nodes: NodeCount
    speed: Positive | None
    fixed: Annotated[tuple[tuple[Number, Number], ...], Meta(max_length=8)]
    monotone: bool | Literal["increasing", "decreasing"]
    concave: bool
    convex: bool

    @property
    def has_constraints(self) -> bool:
        """Whether the user states values or a shape of the flux."""
        return bool(self.fixed or self.monotone or self.concave or self.convex)


class PaperPrior(PriorSettings, frozen=True, tag="paper"):
    kernel: Literal["gaussian", "matern52", "matern32"]
    sigma: Annotated[float, Meta(gt=0, le=100)]
    length: Annotated[float, Meta(ge=1, le=1e4)]
    gamma: tuple[NonNegative, Positive]


class AdaptivePrior(PriorSettings, frozen=True, tag="adaptive"):
    modes: Annotated[int, Meta(ge=6, le=256)]
    breadth: Annotated[float, Meta(gt=0, le=3)]
    degree: Annotated[int, Meta(ge=1, le=4)] | None = 1


class EnsembleSettings(Section, frozen=True):
    size: Annotated[int, Meta(ge=2, le=50_000)]
    steps: Annotated[int, Meta(ge=1, le=1000)]
    ratio: Annotated[float, Meta(ge=0.01, le=1)]


class MethodSettings(Section, frozen=True):
    """The keys under `method`. Each sampler has a subclass, which `registry.SAMPLERS` lists."""

    name: str

    @classmethod
    def get_default_config(cls) -> dict[str, Any]:
        """Return the keys of `method=NAME`, for a sampler that has no file in `conf/method/`."""
        return {key.name: key.default for key in structs.fields(cls) if not key.required}

    def build_sampler(self, ensemble: EnsembleSettings) -> "Sampler":
        """Return the sampler. Raises InputError if the keys do not suit one another."""
        raise NotImplementedError


class RusanovSettings(Section, frozen=True, tag_field="name", tag="rusanov"):
    cells: Annotated[int, Meta(ge=3, le=100_000)]


class ExactSettings(Section, frozen=True, tag_field="name", tag="exact"):
    smooth_fans: bool


class ViscousSettings(Section, frozen=True, tag_field="name", tag="viscous"):
    cells: Annotated[int, Meta(ge=3, le=10_000)] | None


class AutoSettings(Section, frozen=True, tag_field="name", tag="auto"):
    pass


SolverSettings = RusanovSettings | ExactSettings | ViscousSettings | AutoSettings


class FieldSettings(Section, frozen=True):
    """An application's preset: its constraints on the flux, its laws and its quantities."""

    name: str = "none"
    from_zero: bool = False
    sign: Literal[-1, 0, 1] = 0
    slows: bool = False
    settles: bool = False
    walls: bool = False
    core: bool = False
    laws: tuple[str, ...] = ()
    quantities: tuple[str, ...] = ()
    terms: tuple[str, ...] | None = None  # beside the flux; None leaves them to the application

    @property
    def application_name(self) -> str:
        """The key in `registry.APPLICATIONS`. A user-defined field gets the default application."""
        flagged = [name for flag, name in APPLICATION_FLAGS.items() if getattr(self, flag)]
        if flagged:
            return flagged[0]
        is_selected_by_name = self.name not in APPLICATION_FLAGS.values()
        return self.name if is_selected_by_name and self.name in APPLICATIONS else "none"


class CommandSettings(Section, frozen=True):
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    plots: bool | Literal["pdf", "svg"]


class InferenceSettings(CommandSettings, frozen=True, kw_only=True):
    """The keys that `run` and `fit` have in common."""

    prior: PaperPrior | AdaptivePrior
    ensemble: EnsembleSettings
    method: MethodSettings  # `validation.parse_settings` selects the subclass
    solver: SolverSettings
    initial_state: InitialState
    boundary: BoundarySettings
    # These defaults apply to saved configs that lack the keys.
    diffusion: Literal["auto", "none", "constant", "free"] = "none"
    source_term: Literal["auto", "none"] = "none"
    law: str = "free"
    field: FieldSettings = FieldSettings()


class RunSettings(InferenceSettings, frozen=True):
    domain: Interval
    c_range: Interval
    train_until: Positive
    chi: Chi
    truth: AnyTruth
    truth_solver: Literal["same", "exact"]
    observations: ObservationSettings
    noise: SimulatedNoise


Column = str | Annotated[int, Meta(ge=1)]
MissingValueCodes = Annotated[tuple[Number | str, ...], Meta(max_length=100)]


class Columns(Section, frozen=True):
    """The column for each role, by header or by number from 1. None detects it."""

    t: Column | None = None
    x: Column | None = None
    c: Column | Annotated[tuple[Column, ...], Meta(min_length=1)] | None = None
    sigma: Column | None = None
    run: Column | None = None
    flow: Column | None = None
    speed: Column | None = None
    # The columns of a core flood's history.
    injected: Column | None = None
    rate: Column | None = None
    fraction: Column | None = None
    produced: Column | None = None
    pressure_drop: Column | None = None


HISTORY_COLUMNS = "injected", "rate", "fraction", "produced", "pressure_drop"
Quantity = Number | str  # with its unit, as in `8 cm`
Quantities = Annotated[tuple[Quantity, ...], Meta(max_length=200)]


class Schedule(Section, frozen=True):
    """A piecewise constant function of time: `values[i]` holds from `times[i]` on."""

    times: Quantities
    values: Quantities


class TableFormat(Section, frozen=True):
    sheet: str | int | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["day_first", "month_first", "year_first"] | None = None
    clock: Literal["hh:mm", "mm:ss"] | None = None
    timezone: str | None = None
    repeats: Literal["keep"] | None = None
    only: dict[str, Number | str] | None = None


class FileKeys(Section, frozen=True, kw_only=True):
    """The keys that say how to read a data file, where detection is not enough."""

    columns: Columns = Columns()
    table: TableFormat = TableFormat()
    positions: Positions | None = None
    missing: MissingValueCodes = ()
    measures: str | None = None


class MeasuredObservations(Section, frozen=True):
    width: NonNegative | None


class FitSettings(InferenceSettings, frozen=True, kw_only=True):
    file: str
    columns: Columns
    table: TableFormat
    positions: Positions | None = None
    missing: MissingValueCodes | Number = ()
    measures: str | None = None
    level: Number | None = None
    domain: Interval | None
    c_range: Interval | None
    start: Number | str | None
    train_until: Number | str | None
    observations: MeasuredObservations
    noise: MeasuredNoise


ModelSettings = RunSettings | FitSettings  # those from which a model can be built


class ForecastGrid(Section, frozen=True):
    sensors: Positions | None
    interval: Positive | None
    horizon: Number | None


class ChangedBoundary(Section, frozen=True):
    """A forecast's boundary conditions. None keeps that of the source."""

    left: BoundarySetting | None
    right: BoundarySetting | None


class PredictSettings(CommandSettings, frozen=True, kw_only=True):
    source: str
    like: Annotated[int, Meta(ge=0)]
    start: Quantity | None = None
    rate: Quantity | Schedule | None = None
    fraction: Quantity | Schedule | None = None
    domain: Interval | None
    initial_state: InitialState
    boundary: ChangedBoundary
    observations: ForecastGrid


class CalibrateSettings(RunSettings, frozen=True):
    trials: Annotated[int, Meta(ge=2, le=10_000)]
    vary: tuple[tuple[str, Number, Number], ...]


class DesignConstraints(Section, frozen=True):
    sensors: Annotated[int, Meta(ge=1, le=30)]
    sensor_range: Interval | None
    sensor_gap: NonNegative | None
    states: Annotated[int, Meta(ge=0, le=10)]
    edge_range: Interval | None
    edge_gap: NonNegative | None
    ordered: bool
    duration: Positive | None
    fixed: tuple[Literal["sensors", "levels", "edges"], ...]
    focus: Interval | None
    candidates: Annotated[int, Meta(ge=20, le=200_000)]


class DesignSettings(RunSettings, frozen=True):
    source: str | None
    design: DesignConstraints


class PaperFigure(Section, frozen=True):
    title: str
    rows: tuple[tuple[str, ...], ...]


class PaperSettings(CommandSettings, frozen=True):
    seeds: Annotated[int, Meta(ge=1, le=100)]
    ensembles: Annotated[tuple[str, ...], Meta(min_length=1)]
    chi_values: Numbers
    figures: dict[str, PaperFigure]
    titles: dict[str, str] = {}
