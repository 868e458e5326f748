"""All that follows training: the predictor, the conditional law and the calibration. No Keras."""
