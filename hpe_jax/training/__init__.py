"""Input pipelines, losses, the training loop and its checkpoints."""
