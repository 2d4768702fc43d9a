"""Networks, data, loss, loop and export. The only place with PyTorch."""
