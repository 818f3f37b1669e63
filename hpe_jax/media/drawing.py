"""Drawing poses on pictures."""

import cv2
import numpy as np
from jaxtyping import UInt8

from hpe_jax.estimation.checks import ImageLike
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, rotations
from hpe_jax.media.pictures import image_and_faces

_RED, _GREEN, _BLUE, _WHITE, _BLACK = (255, 60, 60), (60, 230, 60), (60, 120, 255), (255, 255, 255), (0, 0, 0)
_NOSE_TIP = 30
_SUBPIXEL_BITS = 4


def draw(image: ImageLike, faces: Faces, captions: bool = True) -> UInt8[np.ndarray, "h w 3"]:
    """Draws each face's box and axes: blue forward, green down, red sideways.

    Args:
      image: the picture that the faces were found in: an array, a path or a Pillow image.
        Other types than uint8 are stretched from their darkest value to their brightest.
      faces: one image's faces, or one face.
      captions: whether to write each id, and the azimuth, elevation and tilt.

    Returns:
      A new RGB array.
    """
    pixels, faces = image_and_faces(image, faces)
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(np.float32)
        pixels = np.round((pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))).astype(np.uint8)
    canvas = np.array(np.broadcast_to(pixels, (*pixels.shape[:2], 3)), order="C")
    for face in faces[faces.valid]:
        size = float(boxes.side(face.box))
        thickness, nose = max(1, round(size / 50)), face.landmarks[_NOSE_TIP, :2]
        origin = nose if np.isfinite(nose).all() else boxes.centre(face.box)
        corners = _fixed(face.box[:2]), _fixed(face.box[2:])
        cv2.rectangle(canvas, *corners, _WHITE, max(1, thickness // 2), cv2.LINE_AA, _SUBPIXEL_BITS)
        for axis, colour in zip((face.rotation * [1, 1, -1]).T, (_RED, _GREEN, _BLUE), strict=True):
            tip = origin + 0.6 * size * axis[:2]
            cv2.line(canvas, _fixed(origin), _fixed(tip), colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        if captions:
            _caption(canvas, face, size)
    return canvas


def _caption(canvas: np.ndarray, face: Faces, size: float) -> None:
    words = [] if face.id is None else [f"#{face.id}"]
    if size >= 60:  # under that, the angles would cover the neighbours
        azimuth, elevation, tilt = rotations.to_direction(face.rotation).tolist()
        words.append(f"az {round(azimuth)}  el {round(elevation)}  tilt {round(tilt)}")
    if words:
        text, scale = "  ".join(words), max(0.4, size / 260)
        (width, height), margin = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
        x, y = max(0, int(face.box[0])), max(height + margin, int(face.box[1]) - margin)
        cv2.rectangle(canvas, (x, y - height - margin // 2), (x + width, y + margin), _BLACK, cv2.FILLED)
        cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, _WHITE, 1, cv2.LINE_AA)


def _fixed(point: np.ndarray) -> list[int]:
    return np.round(point * 2**_SUBPIXEL_BITS).astype(int).tolist()
