"""Training a pose net: its data, its losses and its validation."""

import functools
from pathlib import Path

import grain
import jax
import jax.numpy as jnp
import numpy as np
from absl import logging
from ml_collections import ConfigDict

import hpe_datasets
from hpe_jax.arrays import Array, PyTree
from hpe_jax.geometry import framing, landmarks
from hpe_jax.models import imagenet, store
from hpe_jax.models.model import load_model, pose_net
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training import augment, face_windows, losses, tilt
from hpe_jax.training.background import face_or_not_records
from hpe_jax.training.face_windows import Records
from hpe_jax.training.task import init_variables, warm_started

_MEAN_FACE_SAMPLES = 4096
_VALIDATION_BATCH = 32


class PoseTask:
    file_name = store.POSE_FILE

    def __init__(self, config: ConfigDict) -> None:
        self._config = config
        self._spec = PoseSpec(**config.model)
        self.spec: PoseSpec | None = self._spec
        if config.anchor_share and (self._spec.order != "reordered" or self._spec.method != "agpe"):
            raise ValueError("Anchors need model.method='agpe' and model.order='reordered'.")
        if config.tsir_only and (self._spec.straighten != "tsir" or self._spec.method != "agpe"):
            raise ValueError("tsir_only needs model.method='agpe' and model.straighten='tsir'.")
        self._net = pose_net(self._spec, jnp.dtype(config.dtype))
        self._faces = [self._face_records(name) for name in config.data.train]
        self.epoch_size = sum(len(faces) for faces, _ in self._faces)
        self.examples = self._mixture()
        self._held_out = self._face_records(config.data.validation)[0] if config.data.validation else None

    def init(self, key: Array) -> PyTree:
        variables = init_variables(self._net, key, self._spec.window_shape, (2, 3))
        if self._config.imagenet:
            variables = imagenet.load_backbones(variables, self._spec)
        if self._config.start_from:
            variables = warm_started(variables, load_model(self._config.start_from).pose.variables)
        return variables | {"mean_face": self._mean_face()._asdict()}

    def loss_terms(self, variables: PyTree, batch: PyTree, keys: Array) -> tuple[losses.Terms, PyTree]:
        sample = jax.vmap(functools.partial(augment.augmented, config=self._config.augment))(keys, batch)
        options = self._known_turn(variables, sample)
        if self._config.augment.nudge:
            options["nudge"] = jax.vmap(lambda key: augment.random_nudge(jax.random.fold_in(key, 100)))(keys)
        if twins := round(self._config.anchor_share * len(keys)):
            upright = jnp.nan_to_num(sample.upright[:twins])
            options["anchor_framing"] = (
                upright if self._spec.tsir_reframes else framing.of_turn(upright[:, 0])
            )
        outputs, updates = self._net.apply(
            variables, sample.window, sample.view, True, mutable="batch_stats", **options
        )
        terms = losses.pose_losses(outputs, sample, self._spec.order, self._config.hopeless_deg)
        if self._config.tsir_only:  # XLA then drops AGPE's pass
            statistics = variables["batch_stats"] | {"tsir": updates["batch_stats"]["tsir"]}
            return {name: terms[name] for name in ("turn", "framing") if name in terms}, statistics
        return terms, updates["batch_stats"]

    def validate(self, variables: PyTree) -> dict[str, float]:
        if self._held_out is None:
            return {}
        count, parts = len(self._held_out), []
        for start in range(0, count, _VALIDATION_BATCH):
            rows = [self._held_out[i % count] for i in range(start, start + _VALIDATION_BATCH)]
            parts.append(self._held_out_terms(variables, face_windows.stack(rows)))
        return {name: float(np.concatenate([p[name] for p in parts])[:count].mean()) for name in parts[0]}

    @functools.partial(jax.jit, static_argnums=0)
    def _held_out_terms(self, variables: PyTree, batch: PyTree) -> losses.Terms:
        sample = jax.vmap(augment.plain)(batch)
        outputs = self._net.apply(
            variables, sample.window, sample.view, **self._known_turn(variables, sample)
        )
        return losses.pose_losses(outputs, sample, self._spec.order)

    def _known_turn(self, variables: PyTree, sample: augment.Sample) -> dict[str, Array]:
        if self._spec.straighten != "svd":
            return {}
        points = jnp.nan_to_num(sample.landmarks)
        return {"known": framing.of_turn(landmarks.upright_angle(points, variables["mean_face"]["points"]))}

    def _face_records(self, name: str) -> tuple[Records, str]:
        """A data set's records, and the folder that it is prepared in."""
        source = hpe_datasets.load(name, self._config.data.path)
        folder = source.dataset_info.data_dir
        return self._cached(face_windows.face_records(source, self._spec), folder), folder

    def _cached(self, records: Records, folder: str) -> Records:
        return records.cached(folder) if self._config.data.cache else records

    def _mixture(self) -> grain.MapDataset:
        data, parts = self._config.data, []
        for faces, folder in self._faces:
            share = len(faces) / self.epoch_size
            parts.append((faces, share * (1 - data.tilted - data.face_or_not)))
            if data.tilted:
                tilted = tilt.tilted_records(faces, Path(data.path) / data.head_mesh)
                parts.append((self._cached(tilted, folder), share * data.tilted))
        if data.face_or_not:
            scenes = hpe_datasets.load(data.scenes, data.path)
            background = face_or_not_records(scenes, self._spec, load_model(data.mistakes_of))
            parts.append((self._cached(background, scenes.dataset_info.data_dir), data.face_or_not))
        streams = [grain.MapDataset.source(part).shuffle(self._config.seed).repeat() for part, _ in parts]
        return grain.MapDataset.mix(streams, [weight for _, weight in parts])

    def _mean_face(self) -> landmarks.MeanFace:
        faces = self._faces[0][0]
        if not all(np.isfinite(faces[0][label]).all() for label in ("landmarks", "rotation")):
            logging.info("The training faces have no 3D landmarks, so the shipped mean face stands in.")
            return load_model().mean_face
        rows = [faces[i] for i in range(0, len(faces), 1 + len(faces) // _MEAN_FACE_SAMPLES)]
        points, rotation = (np.stack([row[label] for row in rows]) for label in ("landmarks", "rotation"))
        whole = np.isfinite(points).all((1, 2))
        return landmarks.mean_face(points[whole], rotation[whole])
