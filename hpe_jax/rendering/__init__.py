"""Rendering people with exact head poses: single heads, scenes and clips. See docs/rendering.md."""
