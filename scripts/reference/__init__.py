"""Makes the values in engine/testdata, with which the engine's tests compare it to transformers."""
