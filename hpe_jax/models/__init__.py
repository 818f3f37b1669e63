"""The Flax nets, and how their weights are stored."""
