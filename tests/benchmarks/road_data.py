"""Simulated roads that follow no single fundamental diagram, and baseline estimators of density.

Vehicles follow the intelligent driver model (Treiber, Hennecke and Helbing 2000), with
heterogeneous drivers and acceleration noise, upstream of a time-varying speed limit.
"""

import numba
import numpy as np

TIME_STEP = 0.5  # s
ENTRY_POSITION = -1500  # m; the measured section starts at x = 0
VEHICLE_LENGTH = 5  # m
MIN_GAP = 2  # m
MAX_ACCELERATION = 1.1  # m/s²
BRAKING_SCALE = 2.8  # m/s²; the model's 2 √(a b), with b the comfortable deceleration
# The cell length (m) and the aggregation interval (s) of the detectors.
DETECTOR_RESOLUTIONS = [(40, 5), (120, 5), (250, 10), (500, 30)]


@numba.njit(cache=True)
def _simulate_lane(seed, speed_limits, inflow, cell_length, cell_count, steps_per_interval):
    """Return the total time spent (s) and distance driven (m), each of shape (intervals, cells).

    `speed_limits` (m/s) and `inflow` (veh/s) have a value for each time step. The limit applies
    from 150 to 300 m downstream of the last cell.
    """
    np.random.seed(seed)
    length = cell_length * cell_count
    max_vehicle_count = int(inflow.sum() * TIME_STEP) + 2
    x, v, acceleration_noise = np.zeros((3, max_vehicle_count))
    headways = np.random.uniform(0.9, 1.7, max_vehicle_count)
    desired_speeds = np.random.uniform(24, 33, max_vehicle_count)
    interval_count = speed_limits.size // steps_per_interval + 1
    time_spent, distance_driven = np.zeros((2, interval_count, cell_count))
    leader = count = 0  # the vehicles in range(leader, count) are on the road
    queue_length = 0.0
    for step in range(speed_limits.size):
        queue_length += inflow[step] * TIME_STEP
        is_empty = count == leader
        if queue_length >= 1 and (is_empty or x[count - 1] > ENTRY_POSITION + 10 + v[count - 1]):
            x[count] = ENTRY_POSITION
            v[count] = 25 if is_empty else v[count - 1]
            count += 1
            queue_length = min(queue_length - 1, 1)
        for i in range(count - 1, leader - 1, -1):
            gap = x[i - 1] - x[i] - VEHICLE_LENGTH if i > leader else 1e3
            approach_speed = v[i] - v[i - 1] if i > leader else 0
            dynamic_gap = v[i] * headways[i] + v[i] * approach_speed / BRAKING_SCALE
            desired_gap = MIN_GAP + max(dynamic_gap, 0)
            is_in_bottleneck = length + 150 < x[i] < length + 300
            target_speed = speed_limits[step] if is_in_bottleneck else desired_speeds[i]
            acceleration_noise[i] += -0.05 * acceleration_noise[i] + 0.08 * np.random.randn()
            free_term = max(1 - (v[i] / target_speed) ** 4, -3)
            acceleration = MAX_ACCELERATION * (free_term - (desired_gap / max(gap, 0.1)) ** 2)
            v[i] = max(v[i] + TIME_STEP * (acceleration + acceleration_noise[i]), 0)
            x[i] += TIME_STEP * v[i]
            if 0 <= x[i] < length:
                cell = int(x[i] / cell_length)
                time_spent[step // steps_per_interval, cell] += TIME_STEP
                distance_driven[step // steps_per_interval, cell] += TIME_STEP * v[i]
        if leader < count and x[leader] > length + 600:
            leader += 1
    return time_spent[:-1], distance_driven[:-1]


def simulate_road(seed):
    """Return the times (s), the positions (m), the densities (veh/km) and the flows (veh/h)."""
    rng = np.random.default_rng([7, seed])
    cell_length, interval = DETECTOR_RESOLUTIONS[seed % len(DETECTOR_RESOLUTIONS)]
    cell_count = rng.integers(7, 13)
    lane_count = rng.integers(2, 5)
    interval_count = 240 if cell_length > 300 else 400
    warm_up_count = int((600 + cell_length * cell_count / 3) / interval)
    steps_per_interval = int(interval / TIME_STEP)
    t = np.arange((interval_count + warm_up_count) * steps_per_interval) * TIME_STEP

    def draw_fluctuation(period):
        """Return a sum of six random sines, with unit variance and periods near `period` (s)."""
        frequencies = 2 * np.pi / (period * rng.uniform(0.5, 3, (6, 1)))
        return np.sin(frequencies * t + rng.uniform(0, 7, (6, 1))).sum(axis=0) / 3**0.5

    speed_limits = np.exp(
        rng.uniform(1.5, 2.2)
        + 0.7 * draw_fluctuation(60 + cell_length / 2)
        + 0.4 * draw_fluctuation(900)
    )
    inflow = (rng.uniform(0.38, 0.5) + 0.05 * draw_fluctuation(700)).clip(0.1)
    lanes = [
        _simulate_lane(lane_seed, speed_limits, inflow, cell_length, cell_count, steps_per_interval)
        for lane_seed in rng.integers(2**31, size=lane_count)
    ]
    totals = np.sum(lanes, axis=0)[:, warm_up_count:]
    detector_gains = 1 + rng.choice([0.01, 0.06]) * rng.standard_normal(cell_count)
    density, flow = totals * detector_gains / (cell_length * interval)
    times = np.arange(interval_count) * interval
    positions = (np.arange(cell_count) + 0.5) * cell_length
    return times, positions, 1e3 * density, 3600 * flow


def interpolate_between_sensors(x, sensor_indices, c):
    """Interpolate each row of `c` (times, positions) linearly from the columns `sensor_indices`."""
    return np.array([np.interp(x, x[sensor_indices], row[sensor_indices]) for row in c])


def estimate_by_adaptive_smoothing(t, x, c, is_training):
    """Estimate c at the interior sensors from the two boundary sensors.

    This is the adaptive smoothing method of Treiber and Helbing (2002) with a single wave speed.
    The wave speed and the smoothing time are tuned on the times where `is_training` is true.
    """
    right_weight = ((x - x[0]) / np.ptp(x))[1:-1]

    def estimate_interior(slowness, smoothing_time):
        kernel = np.exp(-abs(t[:, None] - t) / smoothing_time)
        smoothed = kernel @ c[:, [0, -1]] / kernel.sum(axis=1, keepdims=True)
        left, right = (
            np.interp(t[:, None] - slowness * (x[1:-1] - x[side]), t, smoothed[:, side])
            for side in (0, -1)
        )
        return (1 - right_weight) * left + right_weight * right

    def compute_training_error(parameters):
        return np.mean((estimate_interior(*parameters) - c[:, 1:-1])[is_training] ** 2)

    dt = t[1] - t[0]
    slownesses = np.geomspace(dt / 2, np.ptp(t) / 2, 60) / np.ptp(x)
    candidates = [
        (slowness, smoothing_time)
        for slowness in (*slownesses, *-slownesses)
        for smoothing_time in dt * np.array([0.1, 0.5, 1, 2, 4])
    ]
    return estimate_interior(*min(candidates, key=compute_training_error))
