"""The product: `Agent`, how it is built from settings, and the lifecycle of a run."""
