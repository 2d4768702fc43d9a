"""Training of the temporal verifier."""
