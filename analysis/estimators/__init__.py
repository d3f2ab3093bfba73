"""The papers' features, selectors and classifiers, as scikit-learn estimators."""
