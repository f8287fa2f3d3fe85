"""A forecast of a core flood under another pump schedule."""

import numpy as np

from fluxid_cli.applications.coreflood.data.schedules import apply_pump_schedule, parse_schedule
from fluxid_cli.config.settings import PredictSettings
from fluxid_cli.model.units import Units, get_unit
from fluxid_cli.pde.scenario import Scenario


def replace_pump_schedule(
    scenario: Scenario, settings: PredictSettings, units: Units | None
) -> Scenario:
    """Apply `rate` and `fraction`. One that is not stated stays as it was fitted."""
    rate, inflow = scenario.rate, scenario.left.series
    fractions = np.divide(
        inflow.values, rate.values, out=np.ones(rate.values.size), where=rate.values > 0
    )
    fraction = inflow._replace(values=fractions)
    time_unit, rate_unit = get_unit(units, "t")["name"], get_unit(units, "rate")
    if settings.rate is not None:
        rate = parse_schedule("rate", settings.rate, rate_unit["name"], time_unit)
        rate = rate._replace(values=rate.values / rate_unit["factor"])
    if settings.fraction is not None:
        fraction = parse_schedule("fraction", settings.fraction, "", time_unit)
    return apply_pump_schedule(scenario, rate, fraction)
