"""Numerical cores: the SMO solver and the closed forms of the LS-SVM."""
