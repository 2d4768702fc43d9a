"""Errors that a user can act on. The command line prints them as one line, with no traceback."""


class UserError(Exception):
    """Something failed at run time. The message says where, what, and what to do."""

    exit_status = 1


class UsageError(UserError):
    """The command line or the configuration is wrong."""

    exit_status = 2


class ModelError(UserError):
    """A model cannot be loaded or run, or has failed its self-test."""
