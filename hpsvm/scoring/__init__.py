"""From held-out outputs to scores and to calibrated probabilities."""
