"""One module a command. Each imports its work when called, so that start-up stays quick."""
