"""The keys under `hydra`, and Hydra's sweep syntax."""

import re

import pandas as pd
import pytest
from samples import QUICK_RUN
from sweep_helpers import SWEEP

from fluxid_cli import load
from fluxid_cli.config.compose import ConfigComposer
from fluxid_cli.config.overrides import expand_sweep, parse_overrides
from fluxid_cli.jobs import launchers


def test_output_directory_interpolates_keys_and_groups(fluxid, working_directory):
    name = "out/${seed}-${chi}-${init}-${ensemble}-${hydra:job.name}-${now:%Y}"
    assert fluxid(f"run {QUICK_RUN} seed=3 chi=50 init=jump hydra.run.dir={name}")[0] == 0
    (output_directory,) = (working_directory / "out").iterdir()
    assert re.fullmatch(r"3-50-jump-smoke-fluxid-20\d\d", output_directory.name)
    assert "hydra.run.dir" in fluxid(f"run {QUICK_RUN} hydra.run.dir=${{sead}}")[2]


def test_sweep_with_custom_subdirectories_resumes_and_reports(fluxid, working_directory):
    overrides = "seed=4,5 hydra.sweep.subdir=by/${seed}/${hydra.job.override_dirname}"
    assert (
        fluxid(SWEEP, overrides)[0] == 0
        and "All 2 jobs are already complete" in fluxid(SWEEP, overrides)[1]
    )
    name = "by/5/ensemble=smoke,plots=false,seed=5"
    assert load(working_directory / "out" / name).config["seed"] == 5
    assert pd.read_csv("out/summary.csv").folder[1] == name and "Job" not in fluxid("report out")[1]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("hydra.sweep.subdir=same", "a separate directory"),
        ("hydra.sweep.subdir=../${seed}", "inside the sweep's"),
        ("hydra.sweep.dir=${seed}", "one directory"),
        ("hydra.job.chdir=true", "hydra.job.chdir: not supported"),
        ("+hydra.job.env_set.A=1", "in the shell"),
        ("+hydra.callbacks.mine._target_=a.b", "hydra.callbacks.mine._target_: not supported"),
        ("+hydra.callbacks.mine={_target_:a.b}", "hydra.callbacks.mine._target_: not supported"),
        ("hydra.mode=RUN", "MULTIRUN in a sweep"),
        ("hydra.output_subdir=.hydra", "not supported"),
        ("hydra.runtime.output_dir=zz", "not supported"),
        ("hydra.sweep.subdir=${now:%S}_${seed}", "so that it can resume"),
        ("hydra.verbose=true", "not supported"),
        ("hydra/launcher=joblib hydra.launcher.timeout=3", "launcher.timeout: not supported"),
        ("hydra/launcher=submitit_slurm hydra.launcher.tasks_per_node=2", "one process"),
    ],
)
def test_unsupported_key_is_rejected_before_any_output(
    fluxid, working_directory, overrides, message
):
    status, _, error = fluxid(SWEEP, "seed=0,1", overrides)
    assert status == 2 and message in error and not list(working_directory.iterdir())


def test_batch_command_rejects_run_mode(fluxid, working_directory):
    status, _, error = fluxid("calibrate trials=2 hydra.mode=RUN")
    assert status == 2 and "MULTIRUN in a sweep" in error and not list(working_directory.iterdir())


def test_keys_in_config_file_are_validated_and_no_op_keys_accepted(fluxid, working_directory):
    (working_directory / "mine.yaml").write_text(
        "defaults: [run, _self_]\nhydra: {job: {chdir: true}}"
    )
    assert "chdir: not supported" in fluxid("run mine.yaml")[2]
    no_op_overrides = "hydra.job.chdir=false hydra.output_subdir=null hydra/job_logging=disabled"
    assert fluxid(f"run {QUICK_RUN} {no_op_overrides}")[0] == 0
    assert "add -m" in fluxid("run hydra.mode=MULTIRUN")[2]
    assert "add -m" in fluxid("run hydra/launcher=submitit_slurm")[2]


def test_launcher_settings_are_passed_to_submitit(monkeypatch, tmp_path):
    monkeypatch.setattr("shutil.which", lambda name: name)
    overrides = [
        "hydra/launcher=submitit_slurm",
        "hydra.launcher.max_num_timeout=5",
        "hydra.job.name=a",
    ]
    composed = ConfigComposer("run").compose(expand_sweep(parse_overrides(overrides))[0])
    executor = launchers._create_executor(composed.get_launcher_config(tmp_path), "slurm")._executor
    assert (executor.max_num_timeout, executor.parameters["job_name"]) == (5, "a")
    assert executor.folder == tmp_path / ".submitit/%j"


def test_glob_and_shuffle_expand_to_sweep_values(fluxid):
    assert fluxid("run -m prior=glob(mat*) --cfg job")[1].count("kernel: matern") == 2
    (shuffled,) = parse_overrides(["seed=shuffle(range(9))"], sweep=True).values()
    assert shuffled != sorted(shuffled) == list(range(9))


@pytest.mark.slow
def test_every_option_listed_in_help_runs(fluxid, working_directory):
    (working_directory / "FILE").write_text("c,f\n0,0\n0.5,0.4\n1,0.5")
    groups = re.findall(r"^  (\w+): (.*)", fluxid("run --help")[1].split("\nkeys")[0], re.MULTILINE)
    assert len(groups) > 10
    for group, option_list in groups:
        if group == "experiment":  # `fluxid paper` runs these
            continue
        options = re.findall(
            r"([\w-]+)(?: \(with (.*?)\))?(?:,|$)", option_list.replace("any number,", "")
        )
        for option, prerequisites in options:
            quick_overrides = (
                "ensemble.size=16 ensemble.steps=1 observations.interval=0.5 plots=false"
            )
            status, _, error = fluxid(f"run {group}={option} {prerequisites} {quick_overrides}")
            assert status == 0, (group, option, error)
