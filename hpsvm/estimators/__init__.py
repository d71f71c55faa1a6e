"""The scikit-learn estimators. They scale nothing by themselves."""
