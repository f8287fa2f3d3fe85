"""Cropping of a figure's PNG into one image per panel, which a narrow page can stack."""

import base64
import io
import json
from typing import NamedTuple, Self

from PIL import Image

from fluxid_cli.report.labels import format_title

# Keys of a PNG's text metadata.
PANEL_BOXES_KEY = "Panels"  # a JSON list of (left, top, right, bottom), in pixels
CAPTION_KEY = "Description"  # the caption, and after its first line an optional footnote


class PanelImages(NamedTuple):
    """One figure as a block of a page."""

    caption: str
    footnote: str
    panels: list[tuple[int, str]]  # (column number from 1, data URL)
    column_count: int

    @classmethod
    def from_png(cls, name: str, png: bytes) -> Self:
        """Crop `png`. Without metadata it is a single panel, and `name` gives its caption."""
        image = Image.open(io.BytesIO(png))
        boxes = json.loads(image.info.get(PANEL_BOXES_KEY, "null")) or [(0, 0, *image.size)]
        left_edges = sorted({box[0] for box in boxes})
        panels = [
            (left_edges.index(box[0]) + 1, _encode_data_url(image.crop(box))) for box in boxes
        ]
        description = image.info.get(CAPTION_KEY) or format_title(name)
        caption, _, footnote = description.partition("\n")
        return cls(caption, footnote, panels, len(left_edges))


def _encode_data_url(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, "png", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
