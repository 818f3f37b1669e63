"""Random light in a room, and turning the light that reaches the camera into a picture."""

from typing import NamedTuple

import cv2
import numpy as np

from hpe_jax.rendering.meshes import direction


class Light(NamedTuple):
    """Directions point at the light, in the camera's frame. Colours are linear RGB."""

    up: np.ndarray
    sky: np.ndarray  # ambient light from above
    ground: np.ndarray  # and from below
    key_direction: np.ndarray  # the light that casts shadows
    key: np.ndarray
    fill_direction: np.ndarray
    fill: np.ndarray
    softness: float  # of shadows' edges, in millimetres

    def dimmed(self, share: float) -> "Light":
        return self._replace(
            **{name: getattr(self, name) * share for name in ("sky", "ground", "key", "fill")}
        )


def random_light(rng: np.random.Generator, room: np.ndarray) -> Light:
    """Ceiling lamps, a window at any side, or a lamp by the camera. `room` is the room's rotation."""
    longitude, latitude = [
        (rng.uniform(-180, 180), rng.uniform(50, 90)),
        (rng.uniform(-150, 150), rng.uniform(-5, 40)),
        (rng.normal(0, 35), rng.uniform(-10, 50)),
    ][rng.integers(3)]
    ambient = rng.uniform(0.15, 0.95)

    def colour(power: float) -> np.ndarray:
        return power * np.exp(rng.normal(0, 0.1) * np.array([1, 0, -1]))

    return Light(
        up=room @ [0, -1, 0],
        sky=colour(ambient * 1.15),
        ground=colour(ambient * rng.uniform(0.25, 0.8)),
        key_direction=room @ direction(longitude, latitude),
        key=colour((1.1 - ambient) * rng.uniform(0.8, 1.7)),
        fill_direction=room @ direction(rng.uniform(-180, 180), rng.uniform(-20, 60)),
        fill=colour(rng.uniform(0, 0.7) ** 2),
        softness=float(np.exp(rng.uniform(1, 2.8))),
    )


def over(layer: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Premultiplied RGBA over RGB."""
    clear = cv2.cvtColor(1 - layer[..., 3], cv2.COLOR_GRAY2RGB)
    return cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB) + clear * background


def develop(radiance: np.ndarray) -> np.ndarray:
    """Bytes from linear light. A gamma of 2 stands for sRGB's here and in the shaders."""
    return cv2.convertScaleAbs(cv2.sqrt(radiance), alpha=255)


def jpeg(image: np.ndarray, quality: int) -> bytes:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
