"""Numerical cores: kernels, the SMO solver and the closed forms of the LS-SVM."""
