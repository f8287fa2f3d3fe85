"""`fluxid run`: simulate readings from a known flux, identify the flux, and score it."""

from fluxid_cli.config.settings import RunSettings
from fluxid_cli.inference.scores import compute_flux_scores
from fluxid_cli.pipeline import run_fit
from fluxid_cli.results.result import Result
from fluxid_cli.results.running_job import Job
from fluxid_cli.simulation.truths import compute_true_parameters
from fluxid_cli.simulation.twin import TwinExperiment
from fluxid_cli.variables import OBSERVATION, Variable
from fluxid_cli.verdict import Diagnostic, Severity


def run_command(settings: RunSettings, job: Job) -> Result:
    twin = TwinExperiment(settings)
    noiseless = twin.simulate_observations()
    truth = {
        "c": Variable(twin.grid, ("c",), "c"),
        "flux": Variable(twin.true_flux, ("c",), "flux"),
        "value": Variable(noiseless, ("datum",), OBSERVATION),
    }
    if (diffusion := twin.compute_true_diffusion()) is not None:
        truth["diffusion"] = Variable(diffusion, ("c",), "diffusion")
    job.result = job.result.add_variables({"truth": truth})
    if settings.observations.rates and settings.noise.applies_to == "readings":
        message = "Rates are left out: they hold nothing that the noisy readings lack."
        job.result = job.result.add_diagnostics(
            [Diagnostic("rates_unused", Severity.NOTE, message)]
        )

    result = run_fit(settings, lambda: twin.build_dataset(noiseless), job)
    flux_scores = compute_flux_scores(result.flux - result.flux[:, :1], twin.true_flux)
    result = result.set_metrics(scores={**flux_scores, **result.scores})
    return _score_parameters(result, compute_true_parameters(settings))


def _score_parameters(result: Result, true_values: dict[str, float]) -> Result:
    if not (true_values and (bands := result.parameters)):
        return result
    is_covered = [
        bands[name]["q05"] <= true <= bands[name]["q95"] for name, true in true_values.items()
    ]
    result = result.set_metrics(true_parameters=true_values)
    return result.add_scores(parameter_coverage=sum(is_covered) / len(is_covered))
