"""The built-in applications. Generic code reaches them through `registry.APPLICATIONS`."""
