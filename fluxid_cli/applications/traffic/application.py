"""The application of `field=traffic`."""

from fluxid_cli.application import Application
from fluxid_cli.applications.traffic.quantities import compute_traffic_quantities


class Traffic(Application):
    """Vehicles on a road: c is the density, and f the fundamental diagram."""

    quantities = dict.fromkeys(
        ["free_speed", "capacity", "critical_density", "jam_density", "wave_speed"],
        compute_traffic_quantities,
    )
