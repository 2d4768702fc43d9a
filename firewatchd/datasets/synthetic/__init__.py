"""A seeded generator of fire and nuisance clips, composited from real footage."""
