"""Training a pose net: its data, its losses and its validation."""

import functools
import math
from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np
from absl import logging
from ml_collections import ConfigDict

from hpe_jax.arrays import Array, PyTree
from hpe_jax.estimation.compiling import each
from hpe_jax.geometry import framing, landmarks
from hpe_jax.models import imagenet, store
from hpe_jax.models.layers import DEVICE_AXIS
from hpe_jax.models.model import Model, load_model, pose_net
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training import augment, face_windows, losses, sources
from hpe_jax.training.face_windows import Record, Records
from hpe_jax.training.mining import hard_positives, scene_records
from hpe_jax.training.task import init_variables, warm_started

_MEAN_FACE_SAMPLES = 4096
_VALIDATION_BATCH = 32
_PER_PHOTO = 12  # windows from each whole photo


class PoseTask:
    file_name = store.POSE_FILE

    def __init__(self, config: ConfigDict) -> None:
        self._config = config
        self.spec = PoseSpec(**config.model)
        if config.anchor_share and (self.spec.order != "reordered" or self.spec.method != "agpe"):
            raise ValueError("Anchors need model.method='agpe' and model.order='reordered'.")
        if config.tsir_only and (self.spec.straighten != "tsir" or self.spec.method != "agpe"):
            raise ValueError("tsir_only needs model.method='agpe' and model.straighten='tsir'.")
        self._net = pose_net(self.spec, jnp.dtype(config.dtype))
        teacher = load_model(config.data.teacher) if config.data.teacher else None
        self._faces = [self._face_records(name, True, teacher) for name in config.data.train]
        self.epoch_size = sum(map(len, self._faces))
        self.examples = self._mixture()
        self._held_out = self._face_records(config.data.validation, False) if config.data.validation else None

    def init(self, key: Array) -> PyTree:
        variables = init_variables(self._net, key, self.spec.window_shape, (2, 3))
        if self._config.imagenet:
            variables = imagenet.load_backbones(variables, self.spec)
        if self._config.start_from:
            variables = warm_started(variables, load_model(self._config.start_from).pose.variables)
        return variables | {"mean_face": self._mean_face()._asdict()}

    def loss_terms(self, variables: PyTree, batch: PyTree, keys: Array) -> tuple[losses.Terms, PyTree]:
        config, sample = self._config, each(self._augmented, keys, batch)
        options = self._known_turn(variables, sample)
        if config.augment.nudge:
            options["jitter"] = jax.vmap(lambda key: augment.random_jitter(jax.random.fold_in(key, 100)))(
                keys
            )
        twins, anchor_weight = math.ceil(config.anchor_share * config.batch_size), None
        if twins:  # the batch's first examples, which are dealt to the devices in turn
            places = np.arange(0, twins, jax.device_count())
            anchor_weight = places + jax.lax.axis_index(DEVICE_AXIS) < twins
            upright = jnp.nan_to_num(sample.upright[: len(places)])
            options["anchor_framing"] = upright if self.spec.tsir_reframes else framing.of_turn(upright[:, 0])
        outputs, updates = self._net.apply(
            variables, sample.window, sample.affine, True, mutable="batch_stats", **options
        )
        terms = losses.pose_losses(
            outputs, sample, self.spec, config.hopeless_deg, anchor_weight, twins / config.batch_size
        )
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
        sample = jax.vmap(lambda record: augment.plain(record, self.spec))(batch)
        outputs = self._net.apply(
            variables, sample.window, sample.affine, **self._known_turn(variables, sample)
        )
        return losses.pose_losses(outputs, sample, self.spec)

    def _augmented(self, key: Array, record: Record) -> augment.Sample:
        if (limit := self._config.data.max_elevation_deg) < 90:
            record = augment.without_steep_labels(record, limit)
        return augment.augmented(key, record, self.spec, self._config.augment)

    def _known_turn(self, variables: PyTree, sample: augment.Sample) -> dict[str, Array]:
        match self.spec.straighten:
            case "svd":
                angle = landmarks.upright_angle(
                    jnp.nan_to_num(sample.landmarks), variables["mean_face"]["points"]
                )
            case "anchor":
                angle = jnp.nan_to_num(sample.upright[:, 0])
            case _:
                return {}
        return {"known": framing.of_turn(angle)}

    def _face_records(self, name: str, vary: bool, teacher: Model | None = None) -> Records:
        source = sources.load(name, self._config.data)
        return self._cached(face_windows.face_records(source, self.spec, vary, teacher), source)

    def _cached(self, records: Records, source: Any) -> Records:
        return records.cached(source.dataset_info.data_dir) if self._config.data.cache else records

    def _mixture(self) -> grain.MapDataset:
        data, parts = self._config.data, list(self._faces)
        weights = [
            (1 - data.face_or_not) * share for share in sources.shares(parts, data.shares, "data.shares")
        ]
        mines = data.mistakes_of and (data.face_or_not or data.hard_positives)
        model = load_model(data.mistakes_of) if mines else None
        if data.face_or_not:
            scenes = sources.scenes(data)
            parts += [
                self._cached(scene_records(photos, self.spec, model, _PER_PHOTO), photos) for photos in scenes
            ]
            weights += [
                data.face_or_not * share
                for share in sources.shares(scenes, data.scene_shares, "data.scene_shares")
            ]
        if data.hard_positives:
            if model is None:
                raise ValueError("data.hard_positives needs a model in data.mistakes_of.")
            photos = sources.load(data.scenes, data)
            parts += [self._cached(hard_positives(photos, self.spec, model), photos)]
            weights = [*np.multiply(weights, 1 - data.hard_positives), data.hard_positives]
        return sources.mix(parts, weights, self._config.seed)

    def _mean_face(self) -> landmarks.MeanFace:
        faces = self._faces[0]
        if not all(np.isfinite(faces[0][label]).all() for label in ("landmarks", "rotation")):
            logging.info("The training faces have no 3D landmarks, so the shipped mean face stands in.")
            return load_model().mean_face
        rows = [faces[i] for i in range(0, len(faces), 1 + len(faces) // _MEAN_FACE_SAMPLES)]
        points, rotation = (np.stack([row[label] for row in rows]) for label in ("landmarks", "rotation"))
        whole = np.isfinite(points).all((1, 2))
        return landmarks.mean_face(points[whole], rotation[whole])
