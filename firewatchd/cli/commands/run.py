import signal

from firewatchd.cli.config_option import DEFAULT_CONFIG, ConfigFile


def command(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Runs the daemon in the foreground. SIGTERM stops it, and SIGHUP reloads it."""
    # The default action of an early SIGHUP would kill a daemon that is still starting.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    from firewatchd.config.loader import load_config

    node_config = load_config(config, skip_invalid_cameras=True)

    from firewatchd.daemon.supervisor import run_daemon

    run_daemon(node_config, config)
