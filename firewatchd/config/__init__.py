"""The configuration: its models, its YAML and its errors."""
