"""Angular velocities."""

import numpy as np
from jaxtyping import Float

from hpe_jax.geometry import rotations
from hpe_jax.media.results import Result

COLUMNS = ("azimuth_deg_s", "elevation_deg_s", "tilt_deg_s", "speed_deg_s")


def between(before: Result | None, after: Result) -> Float[np.ndarray, "faces 4"]:
    """Each face's change since the frame before, in degrees a second.

    Returns:
      The rates of the three direction angles, and the speed along the shortest rotation.
      They are NaN in photos, and for a face that was not in the frame before.
    """
    rates = np.full((len(after.faces), len(COLUMNS)), np.nan)
    if before is None or after.faces.id is None or after.time_s <= before.time_s:
        return rates
    _, old, new = np.intersect1d(before.faces.id, after.faces.id, assume_unique=True, return_indices=True)
    start, end = before.faces.rotation[old].astype(float), after.faces.rotation[new].astype(float)
    turn = rotations.wrap(rotations.to_direction(end) - rotations.to_direction(start))
    rates[new] = np.c_[turn, rotations.geodesic_angle(start, end)] / (after.time_s - before.time_s)
    return rates
