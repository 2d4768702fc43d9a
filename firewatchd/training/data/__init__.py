"""Training data: cached images, augmentation and candidate crops."""
