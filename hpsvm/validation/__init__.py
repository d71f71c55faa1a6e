"""Splitting rows into folds, and scoring predictions."""
