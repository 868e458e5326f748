"""scikit-learn estimators, the intrinsic dimension, importance and the `.msrl` archive."""
