"""The commands that take a config. Each is implemented by `fluxid_cli.commands.<name>`."""

from typing import NamedTuple

from fluxid_cli.config import settings

# Options that need measured data or a stored result, and so do not apply to a simulation.
_OPTIONS_NOT_SIMULATED = (
    "boundary=measured",
    "boundary=unchanged",
    "initial_state=measured",
    "field=coreflood",
)
_SIMULATION_PREREQUISITES = {
    "boundary=wall": "truth=richardson_zaki",
    "field=settling": "truth=vesilind solver=viscous method=smc",
    "truth=table": "truth.path=FILE",
}


class Command(NamedTuple):
    """What the command line needs to know about a command without importing it.

    Attributes:
        settings: The schema of its config.
        operand_key: The key that its positional argument sets, if it takes one.
        is_batch: Whether it runs many jobs and combines them into one result.
        excluded_options: The `group=option` pairs that only other commands can use.
    """

    settings: type[settings.CommandSettings]
    operand_key: str | None = None
    is_batch: bool = False
    excluded_options: tuple[str, ...] = ()

    @property
    def option_prerequisites(self) -> dict[str, str]:
        """The further overrides that a `group=option` needs in order to run, for the help."""
        return _SIMULATION_PREREQUISITES if issubclass(self.settings, settings.RunSettings) else {}


_FIT = Command(settings.FitSettings, "file", excluded_options=("boundary=unchanged",))
COMMANDS = {
    "run": Command(settings.RunSettings, excluded_options=_OPTIONS_NOT_SIMULATED),
    "fit": _FIT,
    "compare": _FIT,
    "predict": Command(settings.PredictSettings, "source"),
    "design": Command(settings.DesignSettings, "source", excluded_options=_OPTIONS_NOT_SIMULATED),
    "calibrate": Command(
        settings.CalibrateSettings, is_batch=True, excluded_options=_OPTIONS_NOT_SIMULATED
    ),
    "paper": Command(settings.PaperSettings, is_batch=True),
}
