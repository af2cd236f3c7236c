"""Coverage and accuracy, by simulation with known truth."""
