"""Pure functions on rotations, boxes, images and landmarks."""
