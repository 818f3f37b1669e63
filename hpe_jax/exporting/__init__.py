"""Models as files for other runtimes: ONNX, through a translator of jaxprs, and `jax.export`."""
