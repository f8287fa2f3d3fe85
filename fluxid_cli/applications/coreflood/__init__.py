"""Core floods: relative permeabilities and capillary pressure from laboratory records."""
