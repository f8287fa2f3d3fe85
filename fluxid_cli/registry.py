"""The registries of fluxid's four extension points, with the built-in entries of each.

An entry is a class, or its import path as `module:name`. A path is imported on first use, so a
command loads only the plug-ins that it needs, and generic code imports no application.
"""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from fluxid_cli.application import Application
    from fluxid_cli.config.settings import MethodSettings
    from fluxid_cli.model.components.base import TermPrior
    from fluxid_cli.model.observations.base import ObservationOperator

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Plug-in classes by the name that configs use."""

    def __init__(self, **entries: str) -> None:
        self._entries: dict[str, T | str] = dict(entries)

    def register(self, name: str, entry: T | str) -> None:
        """Add `entry`, a class or its import path, under a `name` that is not in use."""
        if name in self:
            raise ValueError(f"{name!r} is already registered")
        self._entries[name] = entry

    def __getitem__(self, name: str) -> T:
        entry = self._entries[name]
        return resolve_name(entry) if isinstance(entry, str) else entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


# Selected by `field=NAME`.
APPLICATIONS: "Registry[type[Application]]" = Registry(
    none="fluxid_cli.application:Application",
    traffic="fluxid_cli.applications.traffic.application:Traffic",
    settling="fluxid_cli.applications.settling.application:Settling",
    displacement="fluxid_cli.applications.displacement.application:Displacement",
    coreflood="fluxid_cli.applications.coreflood.application:CoreFlood",
)
# Keys of `field` that select an application in place of the field's name.
APPLICATION_FLAGS = {"core": "coreflood", "settles": "settling"}

# Selected by the application, or by `field.terms=[NAME,...]`.
TERMS: "Registry[type[TermPrior]]" = Registry(
    diffusion="fluxid_cli.model.components.diffusion:DiffusionPrior",
    source="fluxid_cli.model.components.source:SourcePrior",
    compression="fluxid_cli.applications.settling.compression:CompressionPrior",
    capillarity="fluxid_cli.applications.coreflood.capillarity:CapillaryPressurePrior",
)

# Selected by `measures=NAME`.
OBSERVATION_OPERATORS: "Registry[type[ObservationOperator]]" = Registry(
    value="fluxid_cli.model.observations.direct:PointValue",
    front="fluxid_cli.model.observations.direct:FrontPosition",
    flow="fluxid_cli.model.observations.flow:FlowRate",
    speed="fluxid_cli.model.observations.flow:MeanSpeed",
    passed="fluxid_cli.model.observations.integrals:CumulativeFlux",
    mean="fluxid_cli.model.observations.integrals:DomainMean",
    produced="fluxid_cli.applications.coreflood.observations:ProducedVolume",
    pressure_drop="fluxid_cli.applications.coreflood.observations:PressureDrop",
)

# Selected by `method=NAME`. An entry holds the sampler's keys, and builds it.
SAMPLERS: "Registry[type[MethodSettings]]" = Registry(
    esmda="fluxid_cli.config.sampler_settings:EsmdaSettings",
    mcmc="fluxid_cli.config.sampler_settings:McmcSettings",
    smc="fluxid_cli.config.sampler_settings:SmcSettings",
)
