"""Site adaptation: samples, label filtering, fitting and storage."""
