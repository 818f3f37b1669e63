"""From pixels to `Faces`: detect, straighten, predict, refine."""
