"""Setting a site up: init, doctor, demo."""
