"""Runs a command from its parsed arguments. Heavy modules load only after input validation."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from fluxid_cli.cli.arguments import create_parser
from fluxid_cli.cli.terminal import Terminal, open_terminal
from fluxid_cli.config.commands import COMMANDS
from fluxid_cli.config.compose import ComposedConfig, ConfigComposer, to_yaml
from fluxid_cli.config.overrides import NUMERIC_SHORTHANDS, Choices, expand_sweep, parse_overrides
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.errors import InputError, require

_MAX_FILE_NAME_BYTES = 255  # NAME_MAX on common file systems; `Path.exists` raises beyond it


def run_command(command: str, arguments: Namespace) -> bool:
    """Run `command`, and return whether all its jobs succeeded."""
    if command == "report":
        _run_report(arguments)
        return True
    composer, choices = _parse_positionals(command, arguments)
    if arguments.help:
        _print_help(command, composer, choices)
        return True
    if arguments.cfg:
        _print_configs(composer, choices, arguments.cfg, arguments.multirun)
        return True
    with open_terminal() as terminal:
        if COMMANDS[command].is_batch:
            return _run_batch(command, composer, choices, terminal)
        if arguments.multirun:
            return _run_sweep(command, composer, choices, terminal)
        _run_single_job(command, composer, choices, terminal)
        return True


def list_groups(composed: ComposedConfig) -> list[str]:
    """Return the config groups that `composed` uses, other than Hydra's."""
    groups = composed.hydra["runtime"]["choices"]
    return [group for group in groups if not group.startswith("hydra")]


def _parse_positionals(command: str, arguments: Namespace) -> tuple[ConfigComposer, Choices]:
    """Split the positional arguments into a saved config, operands and `key=value` overrides."""
    positionals = arguments.positionals
    operands = [text for text in positionals if "=" not in text or _is_existing_path(text)]
    assignments = [text for text in positionals if text not in operands]

    if operands and _is_saved_config(Path(operands[0]), command):
        config_path = Path(operands.pop(0))
        composer = ConfigComposer(config_path.name, [*arguments.config_dir, config_path.parent])
    else:
        composer = ConfigComposer(arguments.config_name or command, arguments.config_dir)

    is_sweep = arguments.multirun or command == "calibrate"
    choices = parse_overrides(assignments, is_sweep, partial(_list_options, command, composer))
    if operands:
        operand_key = COMMANDS[command].operand_key
        if not operand_key or (len(operands) > 1 and not arguments.multirun):
            raise InputError(f"{operands[-1]}: expected key=value")
        choices = {operand_key: operands} | choices
    return composer, choices


def _list_options(command: str, composer: ConfigComposer, group: str) -> list[str]:
    """Return the options of `group` that apply to `command`."""
    excluded = COMMANDS[command].excluded_options
    options = composer.list_options(group)
    return [option for option in options if f"{group}={option}" not in excluded]


def _is_existing_path(text: str) -> bool:
    return len(text.encode(errors="replace")) < _MAX_FILE_NAME_BYTES and Path(text).exists()


def _is_saved_config(path: Path, command: str) -> bool:
    if path.suffix != ".yaml" or not path.is_file():
        return False
    if COMMANDS[command].operand_key != "file":
        return True
    # The file may be a case file instead, which has no top-level `seed`.
    return b"\nseed:" in b"\n" + path.read_bytes()


def _run_single_job(
    command: str, composer: ConfigComposer, choices: Choices, terminal: Terminal
) -> None:
    composed = composer.compose_single_job(expand_sweep(choices)[0])
    operand_key = COMMANDS[command].operand_key
    if operand_key and command != "design":  # a design without a source starts from the prior
        require(composed.job.get(operand_key), command, f"a path; see fluxid {command} --help")
    parse_settings(composed.job, COMMANDS[command].settings)  # fails before the slow import

    from fluxid_cli.jobs.job import execute_job

    result = execute_job(command, composed.job, composed.get_output_directory(), terminal)
    terminal.print_result(result)


def _run_sweep(
    command: str, composer: ConfigComposer, choices: Choices, terminal: Terminal
) -> bool:
    from fluxid_cli.jobs.sweep import run_sweep

    sweep = run_sweep(command, composer, choices, terminal)
    terminal.print_sweep(sweep)
    return not sweep.failures


def _run_batch(
    command: str, composer: ConfigComposer, choices: Choices, terminal: Terminal
) -> bool:
    from fluxid_cli.jobs.batch import run_batch
    from fluxid_cli.jobs.job import import_command

    result, sweep = run_batch(
        command, import_command(command).plan_batch(composer, choices), terminal
    )
    terminal.print_result(result)
    terminal.print_failures(sweep)
    return not sweep.failures


def _run_report(arguments: Namespace) -> None:
    if arguments.help:
        create_parser("report").print_help()
        return
    require(len(arguments.positionals) == 1, "report", "one directory, of a run or a sweep")
    from fluxid_cli.commands.report import write_report

    report_path, problems = write_report(Path(arguments.positionals[0]))
    print(*problems, report_path, sep="\n")


def _print_configs(composer: ConfigComposer, choices: Choices, part: str, is_sweep: bool) -> None:
    """Print each job's config as YAML. `part` is the value of `--cfg`."""
    for overrides in expand_sweep(choices):
        composed = composer.compose(overrides)
        hydra = {"hydra": composed.hydra}
        trees = {"job": composed.job, "hydra": hydra, "all": hydra | composed.job}
        if is_sweep:
            print("---")
        print(to_yaml(trees[part]), end="")


def _print_help(command: str, composer: ConfigComposer, choices: Choices) -> None:
    create_parser(command).print_help()
    composed = composer.compose(expand_sweep(choices)[0])
    print("\ngroups (choose with group=option; init stands for initial_state):")
    for group in list_groups(composed):
        print(f"  {group}: {_format_options(command, composer, group)}")
    print("\nkeys (set with key=value, nested ones as a.b=value):")
    for line in to_yaml(composed.job).splitlines():
        print(f"  {line}")


def _format_options(command: str, composer: ConfigComposer, group: str) -> str:
    labels = ["any number"] if group in NUMERIC_SHORTHANDS else []
    for option in _list_options(command, composer, group):
        prerequisites = COMMANDS[command].option_prerequisites.get(f"{group}={option}")
        labels.append(f"{option} (with {prerequisites})" if prerequisites else option)
    return ", ".join(labels)
