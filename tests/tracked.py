"""Running a tracker over frames."""

from hpe_jax import Tracker


def run(frames, rate=30, **options):
    follower = Tracker(**options)
    return [follower.update(frame, index / rate) for index, frame in enumerate(frames)]


def ids(results):
    return [faces.id.tolist() for faces in results]
