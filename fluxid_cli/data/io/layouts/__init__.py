"""Assignment of table columns to times, positions and measured values."""
