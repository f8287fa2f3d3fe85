"""Write the recipes' simulated measurements: road.csv, curves.csv and outlet.csv."""

import numpy as np

from fluxid_cli import solve


def write_csv(file_name, header, *columns):
    rows = np.column_stack([column.ravel() for column in np.broadcast_arrays(*columns)])
    np.savetxt(file_name, rows, "%.5g", ",", header=header, comments="")


def write_road(rng):
    """Two lanes, with a free speed of 100 km/h, jam density 260 veh/km and wave speed -20 km/h."""
    nodes = np.linspace(0, 260, 261)  # veh/km
    flux = np.minimum(100 * nodes, 20 * (260 - nodes))  # veh/h
    diffusion = 300  # m²/s
    dx = 5  # m
    t = np.arange(0, 2401, 20.0)
    x = np.arange(0, 2001, 250.0)
    steps = t[:-1]
    inlet = {"times": steps, "values": 28 + 14 * np.sin(steps / 300)}
    outlet = {"times": steps, "values": 90 + 50 * np.sin(steps / 70) + 40 * np.sin(steps / 260)}
    c0 = np.full(400, 28.0)

    # The factor 3.6 converts between km/h and m/s.
    density = solve(nodes, [flux / 3.6], c0, dx, t, None, "viscous", diffusion, (inlet, outlet))[0]
    flow = np.interp(density, nodes, flux) - 3.6 * diffusion * np.gradient(density, dx, axis=1)
    cells = (x // dx).astype(int).clip(max=c0.size - 1)
    measured_density = density[:, cells] + rng.normal(0, 4, (t.size, x.size))
    measured_flow = flow[:, cells] + rng.normal(0, 200, (t.size, x.size))
    header = "t [s],x [m],density [veh/km],flow [veh/h]"
    write_csv("road.csv", header, t[:, None], x, measured_density, measured_flow)


def write_settling_curves(rng):
    """Vesilind's law, v0 = 0.12 m/min and k = 0.4 L/g, in a 1 m column; compression above 7 g/L."""
    nodes = np.linspace(0, 20, 201)  # g/L
    velocity = 0.12 * np.exp(-0.4 * nodes)
    flux = -nodes * velocity
    diffusion = np.where(nodes > 7, velocity, 0)
    t = np.arange(0, 46, 1.5)
    initial_concentrations = np.array([2.0, 3, 4.5, 6])
    heights = []
    for initial_c in initial_concentrations:
        c0 = np.full(300, initial_c)
        profiles = solve(nodes, [flux], c0, 1 / 300, t, None, "viscous", diffusion, "wall")[0]
        noise = rng.normal(0, 0.003, t.size)
        noise[0] = 0  # the fill height is known
        heights.append((profiles > initial_c / 2).mean(axis=1) + noise)
    header = "c0 [g/L],t [min],height [m]"
    write_csv("curves.csv", header, initial_concentrations[:, None], t, np.array(heights))


def write_breakthrough_curve(rng):
    """Corey's law, with exponent 2.5 and viscosity ratio 3, at 2 cm/min in a 30 cm column."""
    nodes = np.linspace(0, 1, 201)
    flux = 2 * nodes**2.5 / (nodes**2.5 + (1 - nodes) ** 2.5 / 3)
    t = np.arange(0.5, 40, 0.5)
    boundaries = {"feed": 1}, "open"
    c = solve(nodes, [flux], np.zeros(600), 0.05, t, [30], "viscous", 0.1, boundaries)[0, :, 0]
    write_csv("outlet.csv", "t [min],c", t, c + rng.normal(0, 0.008, t.size))


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    write_road(generator)
    write_settling_curves(generator)
    write_breakthrough_curve(generator)
