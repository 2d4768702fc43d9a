"""The `init` command: a configuration from a list of cameras."""
