"""Prints benchmark results as Markdown."""

import os
import re
from pathlib import Path


def print_machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{processor[1] if processor else 'Unknown CPU'}, {os.cpu_count()} cores.\n")


def print_row(cells):
    print("| " + " | ".join("" if cell is None else str(cell) for cell in cells) + " |", flush=True)


def print_table(headings, *rows):
    """Without `rows`, prints only the headings, for `print_row` to continue."""
    for cells in (headings, ["---"] * len(headings), *rows):
        print_row(cells)
    if rows:
        print()
