"""Figures and one HTML page, from a results file alone."""
