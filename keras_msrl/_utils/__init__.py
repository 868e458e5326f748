"""Checks, files, records, and the few private names of Keras and TensorFlow that are used."""
