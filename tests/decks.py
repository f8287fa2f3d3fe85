"""Parsing of the tables that fluxid exports for reservoir simulators."""

import numpy as np
from opm.io.parser import Parser

DECK_HEADER = "RUNSPEC\nOIL\nWATER\nTABDIMS\n1 1 200 /\nPROPS\n"


def read_swof(result):
    """Parse the result's swof.inc with OPM Flow's parser, and return Sw, krw, krow and Pcow."""
    deck = Parser().parse_string(DECK_HEADER + (result.folder / "swof.inc").read_text())
    return np.reshape(deck["SWOF"][0][0].get_raw_data_list(), (-1, 4)).T
