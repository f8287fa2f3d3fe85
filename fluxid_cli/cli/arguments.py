"""The command line's grammar and help text. It imports nothing heavy, so `--help` is fast."""

import argparse
from pathlib import Path
from typing import NoReturn

from fluxid_cli.errors import InputError

# The operands and the summary of each command.
USAGE = {
    "run": ("[key=value ...]", "simulate noisy data from a known flux, identify it and score it"),
    "fit": ("FILE [key=value ...]", "identify the flux from a table of readings or a YAML case"),
    "compare": ("FILE [key=value ...]", "rank named laws and the free curve by their evidence"),
    "predict": ("RUN [key=value ...]", "estimate the state between sensors, or forecast it"),
    "report": ("DIR", "write DIR/report.html for a run or a sweep"),
    "calibrate": ("[key=value ...]", "measure the coverage of the 90% bands over many trials"),
    "design": ("[RUN] [key=value ...]", "propose the initial state and sensors to use next"),
    "paper": ("[key=value ...]", "repeat every experiment of Evje, Skadsem and Nævdal (2023)"),
}
_EXAMPLES = """examples:
  fluxid run chi=200 init=c0_06_03
  fluxid run -m chi=50,120,200 seed=0,1,2 hydra/launcher=joblib
  fluxid fit readings.csv train_until=600

`fluxid COMMAND --help` lists a command's groups and keys.
Tab completion: eval "$(fluxid -sc install=bash)"
"""


class _ArgumentParser(argparse.ArgumentParser):
    """Raises `InputError` where argparse would print the usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def format_overview() -> str:
    """Return the text of `fluxid --help`."""
    commands = "".join(f"  {name:<10} {summary}\n" for name, (_, summary) in USAGE.items())
    purpose = "Find the flux f of a conservation law c_t + f(c)_x = 0 from noisy sensors."
    return f"usage: fluxid COMMAND [...]\n\n{purpose}\n\ncommands:\n{commands}\n{_EXAMPLES}"


def create_parser(command: str) -> argparse.ArgumentParser:
    """Return the parser of `command`. Operands and overrides are collected in `positionals`."""
    operands, summary = USAGE[command]
    parser = _ArgumentParser(
        prog=f"fluxid {command}",
        usage=f"fluxid {command} {operands} [options]",
        description=summary,
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("positionals", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    if command != "report":
        _add_hydra_flags(parser)
    return parser


def _add_hydra_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="sweep over lists and ranges of values"
    )
    parser.add_argument(
        "-c", "--cfg", choices=["job", "hydra", "all"], help="show the config and exit"
    )
    # Accepted as in Hydra, although --cfg always resolves interpolations.
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "-cd",
        "--config-dir",
        "-cp",
        "--config-path",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="search DIR first for config files",
    )
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="start from this config file")
