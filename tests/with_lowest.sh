#!/usr/bin/env bash
# Installs a built wheel with the minimum declared version of each dependency, and runs the
# commands from another directory. The first argument is the Python interpreter to use.
set -euo pipefail
python=$1
project=$PWD
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
minimum_versions=$("$python" -c '
import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
requirements = project["dependencies"] + sum((project["optional-dependencies"][e] for e in ("slurm", "xarray")), [])
print(*(line.split(",")[0].replace(">=", "==") for line in requirements if ">=" in line))')
"$python" -m venv "$temp_directory/venv"
# Build from a copy, so that no build artefacts are left in the source tree.
mkdir "$temp_directory/source"
cp -r pyproject.toml README.md LICENSE conf fluxid_cli "$temp_directory/source"
# shellcheck disable=SC2086
"$temp_directory/venv/bin/pip" install --quiet --no-compile "$temp_directory/source" $minimum_versions

cd "$temp_directory"
PATH=$temp_directory/venv/bin:$PATH
python "$project/docs/make_examples.py"
fluxid run -m ensemble=smoke seed=0,1 hydra/launcher=submitit_local hydra.sweep.dir=sweep
fluxid fit road.csv field=traffic plots=pdf hydra.run.dir=road
fluxid predict road start=last
fluxid design sweep/0 design.candidates=20
fluxid report road
fluxid report sweep
python -c 'import fluxid_cli; print(fluxid_cli.load("road").to_xarray()["band"]["mean"].units)'
