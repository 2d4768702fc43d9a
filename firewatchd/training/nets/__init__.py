"""Network architectures. Each paper contributes a neck and a backbone."""
