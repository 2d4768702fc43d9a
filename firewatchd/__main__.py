"""Runs the command as `python -m firewatchd`, which `torchrun -m` needs."""

from firewatchd.cli.app import main

if __name__ == "__main__":
    main()
