"""The keys that a core flood adds to a case file."""

from typing import Annotated, Literal

from fluxid_cli.config.settings import Quantity, Schedule, Section
from fluxid_cli.data.case_file import EXPERIMENT_COUNT_BOUNDS, CaseFile, ExperimentEntry


class CoreKeys(Section, frozen=True):
    length: Quantity
    diameter: Quantity
    porosity: Quantity
    permeability: Quantity


class ViscosityKeys(Section, frozen=True):
    injected: Quantity
    displaced: Quantity


class FloodEntry(ExperimentEntry, frozen=True, kw_only=True):
    rate: Quantity | Schedule | None = None  # of both fluids together
    fraction: Quantity | Schedule | None = None  # of the rate that is the injected fluid


class FloodCase(CaseFile, frozen=True):
    experiments: Annotated[tuple[FloodEntry, ...], EXPERIMENT_COUNT_BOUNDS]
    core: CoreKeys | None = None
    viscosity: ViscosityKeys | None = None
    capillary_pressure: str | None = None  # a file name or `none`; left out, it is inferred
    water: Literal["injected", "displaced"] | None = None

    @property
    def capillary_file(self) -> str | None:
        return None if str(self.capillary_pressure).lower() == "none" else self.capillary_pressure

    def get_extra_files(self) -> dict[str, str]:
        return {"capillary_pressure": self.capillary_file} if self.capillary_file else {}
