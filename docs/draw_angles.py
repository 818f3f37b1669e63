"""Draws angles.png, the picture of the angles' signs, from the shipped mean face."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hpe_jax import load_model
from hpe_jax.geometry import rotations

STROKES = (
    range(17), range(17, 22), range(22, 27), range(27, 31), [30, *range(31, 36), 30],
    [*range(36, 42), 36], [*range(42, 48), 42], [*range(48, 60), 48],
)  # fmt: skip
PANELS = {
    "all zero\nfaces the camera": (0, 0, 0),
    "azimuth, yaw +30°\nnose to the image's left": (30, 0, 0),
    "elevation, pitch +30°\nlooks up": (0, 30, 0),
    "tilt, roll +30°\nclockwise": (0, 0, 30),
}

if __name__ == "__main__":
    figure = Figure((9, 2.7), layout="constrained")
    for axes, (title, angles) in zip(figure.subplots(1, 4), PANELS.items(), strict=True):
        rotation = rotations.from_direction(np.array(angles, float))
        points = load_model().mean_face.points @ rotation.T
        for stroke in STROKES:
            axes.plot(*points[list(stroke), :2].T, color="0.35")
        for axis, colour in zip((rotation * [1, 1, -1]).T, ("tab:red", "tab:green", "tab:blue"), strict=True):
            axes.plot(
                *np.array([points[30, :2], points[30, :2] + 1.2 * axis[:2]]).T, color=colour, linewidth=3
            )
        axes.set(title=title, xlim=(-1.7, 1.7), ylim=(1.6, -1.3), aspect="equal")
        axes.set_axis_off()
    figure.savefig(Path(__file__).with_name("angles.png"), dpi=90)
