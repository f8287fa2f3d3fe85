"""Configuration: composes Hydra's groups and overrides, and validates the result as settings."""
