"""The pipeline on files: scans, metrics and reports."""
