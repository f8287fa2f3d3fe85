"""The public `Result`: a stored result with methods to evaluate, plot and forecast from it."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import InputError, require
from fluxid_cli.model.units import get_unit
from fluxid_cli.results import hdf5
from fluxid_cli.results import result as stored
from fluxid_cli.results.unit_conversion import get_unit_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree

_RANGE_TOLERANCE = 1e-9  # of the range of c; admits a limit that is off by rounding


class Result(stored.Result):
    """The read-only output of a command. `result["band"]["q95"]` reads a stored array."""

    def flux_at(self, c: ArrayLike) -> Floats:
        """Return the flux f of every draw (draws, len(c)), in the result's unit."""
        return self._interpolate_draws(c, self._get_draws("flux"), "c")

    def speed_at(self, c: ArrayLike) -> Floats:
        """Return the wave speed f′ of every draw (draws, len(c)), in the result's unit."""
        node_speeds = np.gradient(self._get_draws("node_flux"), self["posterior"]["node"], axis=1)
        factor = get_unit(self.metrics.units, "speed")["factor"]
        return factor * self._interpolate_draws(c, node_speeds, "node")

    def diffusion_at(self, c: ArrayLike) -> Floats:
        """Return the diffusion D of every draw (draws, len(c)), which is 0 if none was fitted."""
        if "node_diffusion" not in self.groups.get("posterior", {}):
            return np.zeros_like(self.flux_at(c))
        return self._interpolate_draws(c, self._get_draws("node_diffusion"), "node")

    def plot(self, name: str | None = None) -> "Figure":
        """Draw the figure called `name`, or by default the main one."""
        from fluxid_cli.report.figures.result_figures import draw_figure  # loads Matplotlib

        return draw_figure(self, name)

    def predict(self, *overrides: Any, **keys: Any) -> "Result":
        """Return `predict(self, *overrides, **keys)`."""
        from fluxid_cli.api.commands import predict

        return predict(self, *overrides, **keys)

    def to_xarray(self) -> "DataTree":
        """Return every group, with named axes and the attribute `units`. Needs `fluxid[xarray]`."""
        import xarray

        path = self.folder / hdf5.RESULT_FILE_NAME
        with xarray.open_datatree(path, engine="h5netcdf") as lazy_tree:
            tree = lazy_tree.load()
        full_result = hdf5.load_result(path)  # `self` may hold only some groups
        for group_name, group in full_result.groups.items():
            for name, variable in group.variables.items():
                if unit := get_unit_label(full_result, variable):
                    tree[group_name].variables[name].attrs["units"] = unit
        return tree

    def _repr_html_(self) -> str:
        from fluxid_cli.report.pages import html, result_page

        return html.render_fragment(result_page.build_summary_sections(self))

    def _get_draws(self, name: str) -> Floats:
        """Return an array of the posterior with its chains pooled, (draws, points)."""
        if "posterior" not in self:
            raise InputError(f"{self.folder}: expected a finished run or fit, with a posterior")
        draws = self["posterior"][name]
        return draws.reshape(-1, draws.shape[-1])

    def _interpolate_draws(self, c: ArrayLike, draws: Floats, axis: str) -> Floats:
        """Interpolate linearly in `draws`, which are tabulated on the posterior's `axis`."""
        points = np.ravel(c)
        low, high = self.c[[0, -1]]
        tolerance = _RANGE_TOLERANCE * (high - low)
        is_inside = ((points >= low - tolerance) & (points <= high + tolerance)).all()
        interval = f"[{low:g}, {high:g}] {get_unit(self.metrics.units, 'c')['name']}".rstrip()
        require(is_inside, "c", f"values in {interval}, the range that was fitted")
        return np.array([np.interp(points, self["posterior"][axis], draw) for draw in draws])


def load(folder: str | os.PathLike[str], groups: Collection[str] | None = None) -> Result:
    """Read the result in an output directory. `groups` limits what is read, for speed."""
    return Result(**vars(hdf5.load_result(folder, groups)))
