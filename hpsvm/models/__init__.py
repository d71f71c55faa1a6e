"""Applying a trained model: outputs, labels, probabilities, error bars and forecasts."""
