"""`fluxid fit`: identify the flux from measurements."""

from msgspec import structs

from fluxid_cli.application import get_application
from fluxid_cli.config.builders import build_solver
from fluxid_cli.config.settings import FitSettings
from fluxid_cli.data.inputs import Inputs
from fluxid_cli.pipeline import run_fit
from fluxid_cli.results.result import Result
from fluxid_cli.results.running_job import Job
from fluxid_cli.verdict import Diagnostic, Severity


def run_command(settings: FitSettings, job: Job, inputs: Inputs) -> Result:
    settings = complete_settings(settings, inputs)
    loader = get_application(settings.field).get_dataset_loader()(settings, inputs, job.progress)
    result = run_fit(settings, loader.load_dataset, job, inputs.law)
    return note_inviscid_solver(result, settings)


def complete_settings(settings: FitSettings, inputs: Inputs) -> FitSettings:
    """Apply the case file's field, and drop the automatic terms that the stated solver lacks."""
    settings = structs.replace(settings, field=inputs.field)
    if not _has_inviscid_solver(settings):
        return settings
    diffusion = "none" if settings.diffusion == "auto" else settings.diffusion
    return structs.replace(settings, diffusion=diffusion, source_term="none")


def note_inviscid_solver(result: Result, settings: FitSettings) -> Result:
    """Add a note if the stated solver is inviscid, and no term made the fit use the viscous one."""
    if not _has_inviscid_solver(settings) or result.metrics.cells:
        return result
    message = f"solver={settings.solver.__struct_config__.tag} fits no diffusion and no source."
    return result.add_diagnostics([Diagnostic("inviscid_solver", Severity.NOTE, message)])


def _has_inviscid_solver(settings: FitSettings) -> bool:
    solver = build_solver(settings.solver, typical_speed=1)
    return solver is not None and solver.is_inviscid
