"""The `demo` command: the daemon on rendered cameras."""
