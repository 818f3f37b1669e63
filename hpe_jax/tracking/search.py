"""Looking for faces that no track follows. The detector's tiles take turns, so that frame times are even."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpe_jax.estimation import host, tiles
from hpe_jax.estimation.detect import Proposals, same_face
from hpe_jax.estimation.faces import Faces
from hpe_jax.models.spec import FACE_SIZES
from hpe_jax.tracking import motion
from hpe_jax.tracking.inputs import Scene, Settings

_SWEEP_S = 0.29  # every tile has its turn in this time, so no new face waits longer
_REFRESH_S = 2.0  # the longest that a tile is passed over for want of motion
_HURRIED_TILES = 16  # the most that one frame takes out of turn
_MIN_MOVED = 6  # cells, for a face of the smallest size


class Sweep(NamedTuple):
    time_s: float = -math.inf  # of the last frame
    searched_s: tuple[float, ...] = ()  # for each tile


def search(
    settings: Settings,
    sweep: Sweep,
    scene: Scene,
    history: motion.History,
    known: Float[np.ndarray, "n 4"],
    missing: Float[np.ndarray, "m 4"],
) -> tuple[Sweep, Faces | None]:
    """Runs the detector on the tiles whose turn it is, if something moved there.

    Tiles are taken out of turn round a face that was just lost, and anywhere after a cut or while
    no face is `known`.

    Args:
      settings: the tracker's.
      sweep: the last frame's. A new one has the whole frame searched.
      scene: this frame.
      history: of motion, up to this frame.
      known: the boxes of the faces that are followed without doubt.
      missing: the boxes of those that were lost on this frame.

    Returns:
      The next sweep, and any new faces.
    """
    now, first_level = scene.time_s, settings.first_level
    plan = tiles.plan(*scene.pixels.shape[:2], first_level, tiles.SHAPES[:1])
    searched_s = list(sweep.searched_s or [-math.inf] * len(plan))
    due = _turns(len(plan), sweep.time_s, now)
    stale = [i for i in due if now - searched_s[i] > _REFRESH_S or not settings.motion_regions]
    regions = motion.Regions(history, known, scene)

    def has_motion(i: int) -> bool:
        pieces = zip(plan[i].pieces, plan[i].regions.tolist(), strict=True)
        return any(
            regions.moved(box, searched_s[i], _MIN_MOVED << 2 * (piece.level - first_level))
            for piece, box in pieces
        )

    chosen = [i for i in due if i in stale or has_motion(i)]
    if not len(known) or history.cut_s == now:
        hurried = list(range(len(plan)))
    else:
        hurried = [
            i for i, tile in enumerate(plan) if any(_would_show(tile, box) for box in missing.tolist())
        ]
    hurried = [i for i in hurried if i not in due and (not settings.motion_regions or has_motion(i))]
    chosen += sorted(hurried, key=searched_s.__getitem__)[:_HURRIED_TILES]
    if not chosen:
        return Sweep(now, sweep.searched_s), None

    box, logit = host.propose(settings.guide, scene.pyramid, [plan[i] for i in chosen], settings.find)
    new = ~same_face(box[:, None], known).any(-1)
    if not stale:
        since_s = min(searched_s[i] for i in chosen)
        new[new] = [regions.moved(proposal, since_s, 1) for proposal in box[new].tolist()]
    for i in chosen:
        searched_s[i] = now
    sweep = Sweep(now, tuple(searched_s))
    if not new.any():
        return sweep, None
    faces = host.confirm(
        settings.guide,
        scene.pyramid,
        Proposals(box[new], logit[new]),
        settings.find,
        settings.min_size,
        settings.camera,
    )
    return sweep, faces[~same_face(faces.box[:, None], known).any(-1)]


def _would_show(tile: tiles.Tile, box: list[float]) -> bool:
    """Whether a tile holds the middle of a face's box, at a size that the detector answers to."""
    x0, y0, x1, y1 = box
    return any(
        FACE_SIZES[0] <= max(x1 - x0, y1 - y0) / 2**level <= FACE_SIZES[1]
        and x.start <= (x0 + x1) / 2 ** (level + 1) < x.stop
        and y.start <= (y0 + y1) / 2 ** (level + 1) < y.stop
        for level, (y, x), _ in tile.pieces
    )


def _turns(count: int, after_s: float, now: float) -> list[int]:
    """The tiles whose turn has come since the last frame."""
    if now - after_s >= _SWEEP_S:
        return list(range(count))
    first, last = (math.floor(time_s * count / _SWEEP_S) for time_s in (after_s, now))
    return [turn % count for turn in range(first, last)]
