"""The Hydra configuration, installed as `fluxid_cli.conf`."""
