"""Training of the A-SVM source model. It does not need PyTorch."""
