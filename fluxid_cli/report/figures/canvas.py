"""The style and layout of every figure.

A figure is a grid of panels. Each panel has its own title and legend, so that a narrow page can
crop the panels and stack them. Margins are estimated here from character counts, because
Matplotlib's automatic layout draws every figure twice.
"""

import io
import json
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fluxid_cli.report.panel_images import CAPTION_KEY, PANEL_BOXES_KEY

# Okabe and Ito's palette, which colour-blind readers can distinguish.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SERIES_COLORS = [BLUE, ORANGE, GREEN, RED, PURPLE, "#56B4E9", "#332288", "#8C6D31"]

BLACK = "#1A1A1A"
UNIDENTIFIED_COLOR = "#E6E6E6"
HELD_OUT_COLOR = "#FDF3D0"
SAMPLING_ERROR_COLOR = "#D9F0E6"

_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9.5,
    "text.parse_math": False,  # labels come from users' headers
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.4,
    "figure.dpi": 160,
    "pdf.fonttype": 42,  # journals reject the default, Type 3
    "svg.hashsalt": "fluxid",
}

# Lengths in inches: heuristic estimates for the font sizes above.
_PANEL_WIDTH = 4.4  # still legible on a phone
_CHAR_WIDTH = 0.076
_TICK_CHAR_WIDTH = 1.1 * _CHAR_WIDTH
_LEGEND_CHAR_WIDTH = 0.92 * _CHAR_WIDTH
_LINE_HEIGHT = 0.17
_PADDING = 0.09
_LEGEND_HANDLE_WIDTH = 0.4
_COLORBAR_WIDTH = 0.2

# Heuristic limits.
_MAX_LABEL_LENGTH = 240  # characters; the middle of a longer label is elided
_MAX_HEADING_LENGTH = 10_000  # characters
_MAX_LEGEND_COLUMNS = 4
_MAX_TICK_INTERVALS = 5


class _Margins(NamedTuple):
    """The space around a panel's plot area, in inches."""

    left: float
    right: float
    top: float
    bottom: float


class _PanelRow(NamedTuple):
    """The vertical extent of one row of panels, in inches."""

    top: float  # from the top of the figure
    top_margin: float
    height: float


class PanelFigure(Figure):
    """A grid of panels. Draw into `panels`, and then call `apply_layout`.

    Args:
        panel_count: The number of axes in `panels`, which fill the grid row by row.
        max_columns: The number of panels in a full row.
        plot_height: The height of each plot area, in inches.
        panel_width: The width of each panel with its margins, in inches.
    """

    def __init__(
        self,
        panel_count: int = 1,
        max_columns: int = 2,
        plot_height: float = 2.6,
        panel_width: float = _PANEL_WIDTH,
    ) -> None:
        super().__init__()
        self._column_count = min(max_columns, panel_count)
        self._plot_height = plot_height
        self._panel_width = panel_width
        self._panel_boxes: list[tuple[float, float, float, float]] = []  # inches from the top left
        self.caption = ""
        self.panels: list[Axes] = [self.add_axes((0, 0, 1, 1)) for _ in range(panel_count)]
        for ax in self.panels:
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_locator(MaxNLocator(_MAX_TICK_INTERVALS, steps=[1, 2, 2.5, 5, 10]))
                use_plain_ticks(axis)

    def apply_layout(self, caption: str = "", heading: str = "") -> Self:
        """Size the figure and position its panels. Call it once, after all drawing.

        Args:
            caption: Stored in the PNG's metadata, for a page to show.
            heading: Drawn above the panels.
        """
        self.caption = caption
        width = self._column_count * self._panel_width
        heading = _wrap_text(heading, width - 2 * _PADDING, _MAX_HEADING_LENGTH)
        height = _count_lines(heading) * _LINE_HEIGHT + 2 * _PADDING if heading else 0

        margins = [self._prepare_panel(ax) for ax in self.panels]
        rows = []
        for start in range(0, len(self.panels), self._column_count):
            row_margins = margins[start : start + self._column_count]
            top_margin = max(margin.top for margin in row_margins)
            bottom_margin = max(margin.bottom for margin in row_margins)
            row_height = top_margin + self._plot_height + bottom_margin
            rows.append(_PanelRow(height, top_margin, row_height))
            height += row_height

        self.set_size_inches(width + 1e-6, height + 1e-6)  # the size in pixels is rounded down
        self.text(_PADDING / width, 1 - _PADDING / height, heading, va="top")
        for index, ax in enumerate(self.panels):
            row_index, column_index = divmod(index, self._column_count)
            left = column_index * self._panel_width
            self._position_panel(ax, left, rows[row_index], margins[index], (width, height))
        return self

    def render(self, file_format: str = "png") -> bytes:
        """Return the figure as "png", "pdf" or "svg". A PNG stores the caption and panel boxes."""
        pixel_boxes = (np.array(self._panel_boxes) * self.dpi).astype(int).tolist()
        options: dict[str, Any] = {
            "png": {
                "pil_kwargs": {"compress_level": 2},
                "metadata": {PANEL_BOXES_KEY: json.dumps(pixel_boxes), CAPTION_KEY: self.caption},
            },
            "pdf": {"metadata": {"CreationDate": None}},
            "svg": {"metadata": {"Date": None}},
        }
        buffer = io.BytesIO()
        self.savefig(buffer, format=file_format, **options[file_format])
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        """Let a notebook display the figure, although pyplot does not manage it."""
        with use_figure_style():
            return self.render()

    def _prepare_panel(self, ax: Axes) -> _Margins:
        """Wrap the panel's texts, thin its x ticks, add its legend, and return its margins."""
        text_width = self._panel_width - 2 * _PADDING
        colorbars = ax.child_axes
        ax.set_title(_wrap_text(ax.get_title(), text_width))
        ax.set_xlabel(_wrap_text(ax.get_xlabel(), text_width - 1))
        for labeled_ax in (ax, *colorbars):
            labeled_ax.set_ylabel(_wrap_text(labeled_ax.get_ylabel(), self._plot_height))

        left = _estimate_axis_width(ax.yaxis)
        colorbar_widths = [_estimate_axis_width(bar.yaxis) + _COLORBAR_WIDTH for bar in colorbars]
        tick_length = _get_max_tick_length(ax.xaxis)
        locator = ax.xaxis.get_major_locator()
        if isinstance(locator, MaxNLocator):
            plot_width = text_width - left - sum(colorbar_widths)
            tick_capacity = int(plot_width / (_TICK_CHAR_WIDTH * (tick_length + 2)))
            locator.set_params(
                nbins=int(np.clip(tick_capacity, 1, _MAX_TICK_INTERVALS)),
                min_n_ticks=2 if tick_capacity > 2 else 1,
            )
        header_line_count = _count_lines(ax.get_title()) + _add_legend(ax, text_width)
        return _Margins(
            left=left,
            right=max([_PADDING + tick_length * _CHAR_WIDTH / 2, *colorbar_widths]),
            top=header_line_count * _LINE_HEIGHT + 2.2 * _PADDING,
            bottom=(1 + _count_lines(ax.get_xlabel())) * _LINE_HEIGHT + 2 * _PADDING,
        )

    def _position_panel(
        self, ax: Axes, left: float, row: _PanelRow, margins: _Margins, size: tuple[float, float]
    ) -> None:
        """Position a panel's plot area, title and legend in a figure of `size` inches."""
        width, height = size
        plot_left = left + margins.left
        plot_bottom = height - row.top - row.top_margin - self._plot_height
        plot_width = self._panel_width - margins.left - margins.right
        ax.set_position(
            (
                plot_left / width,
                plot_bottom / height,
                plot_width / width,
                self._plot_height / height,
            )
        )
        title = ax.get_title()
        title_x = (left + _PADDING) / width
        title_y = 1 - (row.top + _PADDING) / height
        self.text(title_x, title_y, title, va="top")
        ax.set_title("")
        if legend := ax.get_legend():
            legend_y = title_y - _count_lines(title) * _LINE_HEIGHT / height
            legend.set_bbox_to_anchor((title_x, legend_y), self.transFigure)
        if ax.get_visible():
            self._panel_boxes.append(
                (left, row.top, left + self._panel_width, row.top + row.height)
            )


NamedFigures = Iterator[tuple[str, PanelFigure]]


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Apply fluxid's Matplotlib settings in place of the user's."""
    with mpl.rc_context(mpl.rcParamsDefault | _RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def use_plain_ticks(axis: Axis) -> None:
    """Label each tick with its full value, with no common offset or multiplier."""
    axis.set_major_formatter(FuncFormatter(_format_tick))


def add_legend_entry(ax: Axes, label: str, marker: str, **style: Any) -> None:
    """Add a legend entry without data, for a marker style that occurs in several colours."""
    style.setdefault("color", BLACK)
    ax.plot([], [], marker, label=label, **style)


def add_colorbar(ax: Axes, mappable: ScalarMappable, label: str = "") -> None:
    """Add a colour bar for `mappable` to the right of `ax`."""
    colorbar = ax.figure.colorbar(mappable, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label)
    colorbar.locator = MaxNLocator(_MAX_TICK_INTERVALS)
    colorbar.formatter = FuncFormatter(_format_tick)


def _add_legend(ax: Axes, max_width: float) -> int:
    """Add a legend with as many columns as fit in `max_width` inches. Return its line count."""
    handles = {
        _wrap_text(label, max_width - _LEGEND_HANDLE_WIDTH): handle
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if not handles:
        return 0
    for column_count in range(min(len(handles), _MAX_LEGEND_COLUMNS), 0, -1):
        columns = np.array_split(list(handles), column_count)
        char_count = sum(max(map(len, "\n".join(column).splitlines())) for column in columns)
        if _LEGEND_CHAR_WIDTH * char_count + column_count * _LEGEND_HANDLE_WIDTH <= max_width:
            break
    ax.legend(list(handles.values()), list(handles), loc="upper left", ncols=column_count)
    return max(sum(map(_count_lines, column)) for column in columns)


def _format_tick(value: float, _index: int) -> str:
    return f"{value + 0:.12g}".replace("-", "−")  # adding 0 turns -0.0 into 0.0


def _wrap_text(text: str, width: float, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Wrap `text` to `width` inches, eliding its middle if it exceeds `max_length` characters."""
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[-max_length // 2 :]}"
    return "\n".join(textwrap.fill(line, int(width / _CHAR_WIDTH)) for line in text.splitlines())


def _count_lines(text: str) -> int:
    return len(text.splitlines())


def _get_max_tick_length(axis: Axis) -> int:
    """Return the number of characters in the longest line of any tick label."""
    labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    return max((len(line) for label in labels for line in label.splitlines()), default=0)


def _estimate_axis_width(axis: Axis) -> float:
    """Estimate the width of a vertical axis's tick labels and label, in inches."""
    tick_width = _TICK_CHAR_WIDTH * _get_max_tick_length(axis)
    return tick_width + _count_lines(axis.get_label_text()) * _LINE_HEIGHT + 2.4 * _PADDING
