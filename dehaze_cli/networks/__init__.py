"""The networks: tensors in, tensors out. `registry` lists them without importing torch."""
