"""The checks that decide how far a fit or a forecast can be trusted."""
