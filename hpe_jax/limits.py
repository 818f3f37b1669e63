"""Limits on input, each well above what cameras make."""

MAX_PIXELS = 250_000_000
