"""Spreading the posterior's draws over local optima that the data cannot tell apart.

The sampler stays near the optimum at which the nuisances were linearised. Each other optimum gets a
fraction of the draws, translated by the difference between the two optima. This is a heuristic,
not a valid Monte Carlo step.
"""

from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.optimizer import LaplaceApproximation
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.model import Model
from fluxid_cli.model.perturbations import InputPerturbation, SensorCalibration
from fluxid_cli.pde.terms import Flux

# Divides differences in log evidence. Another grid, or a few more steps, change them by this much.
_EVIDENCE_TEMPERATURE = 20


def shift_draws_to_modes(
    draws: Ensemble, model: Model, optima: list[LaplaceApproximation], rng: np.random.Generator
) -> Ensemble:
    """Translate the flux and the nuisances of `draws`, which lie around the first of `optima`."""
    if len(optima) < 2 or model.flux_model.has_shape_constraints:  # a shift could break a shape
        return draws
    log_odds = np.array([optimum.log_evidence - optima[0].log_evidence for optimum in optima])
    odds = np.exp(log_odds / _EVIDENCE_TEMPERATURE)
    mode_index = rng.choice(len(optima), len(draws), p=odds / odds.sum())
    modes = model.build_ensemble(np.array([optimum.theta for optimum in optima]))

    def shift_array(values: Floats, mode_values: Floats) -> Floats:
        return values + (mode_values - mode_values[0])[mode_index]

    def shift_perturbation(drawn: InputPerturbation, mode: InputPerturbation) -> InputPerturbation:
        offsets = {name: shift_array(a, mode.offsets[name]) for name, a in drawn.offsets.items()}
        if not (drawn.sensors and mode.sensors):
            return InputPerturbation(offsets)
        errors = map(shift_array, drawn.sensors[1:], mode.sensors[1:])
        return InputPerturbation(offsets, SensorCalibration(drawn.sensors.positions, *errors))

    flux = model.flux_model.apply_constraints(shift_array(draws.law.flux, modes.law.flux))
    law = draws.law.set_term(Flux(flux))
    for term_type in model.nuisance_term_types:
        term = law.require_term(term_type)
        mode_arrays = modes.law.require_term(term_type).member_arrays
        arrays = {name: shift_array(a, mode_arrays[name]) for name, a in term.member_arrays.items()}
        law = law.set_term(replace(term, **arrays))
    perturbations = {
        index: shift_perturbation(perturbation, modes.get_perturbation(index))
        for index, perturbation in draws.perturbations.items()
    }
    return replace(draws, law=law, perturbations=perturbations)
