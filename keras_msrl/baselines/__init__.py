"""The paper's four competitors, as scikit-learn transformers."""

from keras_msrl.baselines.kernel import GSAVE, GSIR
from keras_msrl.baselines.sliced import SAVE, SIR

__all__ = ["GSAVE", "GSIR", "SAVE", "SIR"]
