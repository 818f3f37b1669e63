"""A run's folder: its config, checkpoints, weights and logs."""

import contextlib
import json
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import jax
import numpy as np
import orbax.checkpoint as ocp
from filelock import FileLock, Timeout
from flax import traverse_util
from ml_collections import ConfigDict
from tensorboardX import SummaryWriter

from hpe_jax.models import store
from hpe_jax.training.step import State
from hpe_jax.training.task import Task

FORMAT_VERSION = 3
RUN_FILE, HISTORY_FILE = "run.json", "history.jsonl"
# Settings that do not change the weights, and so may change when a run resumes.
_FREE_SETTINGS = (
    *("log_every", "checkpoint_every", "data.path", "data.test", "data.threads", "data.cache"),
    *("model.refine_share", "model.refine_steps", "model.calibration", "data.calibration"),
)
# Earlier versions lack these settings, and their runs were made as with these values.
_LATER_SETTINGS = {
    "start_from": "", "model.tsir_reframes": False, "augment.max_turn_deg": 180.0, "augment.loose_boxes": 0.0,
    "augment.nudge": False, "augment.worn": 0.0, "augment.cut_off": 0.0, "hopeless_deg": 0.0,
    "tsir_only": False, "model.crop_margin": 1.25, "model.local_contrast": False, "model.tsir_limit": 0.6,
    "model.bins": True, "detector.fine": [[16, 0], [32, 1]], "detector.coarse": [96, 3],
    "detector.last_kernel": 3, "detector.contrast": "none", "detector.heads": False,
    "data.shares": [], "data.other_scenes": [], "data.teacher": "", "augment.drawn": 0.0,
    "model.back_zoom": 1.0, "model.back_shift": 0.0, "data.hard_positives": 0.0,
}  # fmt: skip


def check_workdir(path: Path, config: ConfigDict, epoch_size: int | None = None) -> None:
    """Refuses a folder that holds another run, or files that training would overwrite."""
    if not (path / RUN_FILE).exists():
        if any((path / name).exists() for name in ("checkpoints", store.POSE_FILE, store.DETECTOR_FILE)):
            raise ValueError(f"{path} holds a model but no {RUN_FILE}. Choose another --workdir.")
        return
    (theirs, their_size), ours = _read_run(path / RUN_FILE), _settings(config)
    changes = [
        f"{key} is {old!r}, not {ours[key]!r}" for key, old in theirs.items() if ours.get(key, old) != old
    ]
    if epoch_size not in (None, their_size):
        changes.append(f"the data has {their_size} examples, not {epoch_size}")
    if changes:
        raise ValueError(
            f"{path} holds another config's run ({'; '.join(changes)}). Choose another --workdir."
        )


def _read_run(path: Path) -> tuple[dict[str, Any], int]:
    """A run's settings, and the size of its data."""
    try:
        run = json.loads(path.read_bytes())
        if run["format_version"] <= FORMAT_VERSION:
            return _LATER_SETTINGS | run["config"], run["epoch_size"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error}).") from error
    raise ValueError(
        f"{path} has the newer format version {run['format_version']}: upgrade hpe-jax to resume it."
    )


class Workdir:
    """Every host restores from the folder; only the first writes to it."""

    def __init__(self, path: Path, config: ConfigDict, task: Task) -> None:
        self._path, self._task, self._writes = path.resolve(), task, jax.process_index() == 0
        self._lock = FileLock(self._path / "run.lock", blocking=False)
        if self._writes:
            path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise ValueError(f"Another process is training in {path}.") from None
        check_workdir(path, config, task.epoch_size)
        if self._writes and not (path / RUN_FILE).exists():
            run = {
                "format_version": FORMAT_VERSION,
                "epoch_size": task.epoch_size,
                "config": _settings(config),
            }
            (path / "run.partial").write_text(json.dumps(run, indent=1))
            (path / "run.partial").replace(path / RUN_FILE)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._checkpoints = ocp.CheckpointManager(self._path / "checkpoints", options=options)
        self.step: int = self._checkpoints.latest_step() or 0
        if self._writes:
            self._board = SummaryWriter(str(self._path / "tensorboard"), purge_step=self.step + 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._checkpoints.close()
        if self._writes:
            self._board.close()
            self._lock.release()

    def restore(self, like: State, *earlier_layouts: State) -> State:
        """The last checkpoint, laid out as `like`. Its leaves may be stored in an earlier layout."""
        for layout in (like, *earlier_layouts):
            try:
                stored = self._checkpoints.restore(self.step, args=ocp.args.StandardRestore(layout))
            except Exception as error:  # Orbax has no error type of its own
                cause = error
            else:
                state = jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(stored))
                self._export(state)  # the run may have died between the checkpoint and this file
                return state
        folder = self._path / "checkpoints" / str(self.step)
        raise ValueError(f"{folder} is damaged. Remove it to go on from the checkpoint before.") from cause

    def save(self, step: int, state: State) -> None:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise self.diverged(step)
        self._checkpoints.save(step, args=ocp.args.StandardSave(state), force=True)
        self._export(state)
        self.step = step

    def diverged(self, step: int) -> FloatingPointError:
        kept = f"The checkpoint of step {self.step} is kept." if self.step else "No checkpoint was saved yet."
        return FloatingPointError(f"The loss or the weights stopped being finite at step {step}. {kept}")

    def log(self, step: int, split: str, metrics: dict[str, float]) -> None:
        if self._writes and metrics:
            for name, value in metrics.items():
                self._board.add_scalar(f"{split}/{name}", value, step)
            with (self._path / HISTORY_FILE).open("a") as file:
                file.write(json.dumps({"step": step, "split": split, **metrics}) + "\n")

    def _export(self, state: State) -> None:
        if self._writes:
            store.save_weights(self._path / self._task.file_name, state.variables, self._task.spec)


def read_history(path: Path) -> list[dict[str, Any]]:
    """The logged metrics in order. Steps that a resumed run repeated count once; torn lines do not."""
    rows = {}
    for line in (path / HISTORY_FILE).read_text().splitlines() if (path / HISTORY_FILE).exists() else ():
        with contextlib.suppress(json.JSONDecodeError):
            row = json.loads(line)
            rows[row["step"], row["split"]] = row
    return [rows[key] for key in sorted(rows)]


def _settings(config: ConfigDict) -> dict[str, Any]:
    flat = traverse_util.flatten_dict(json.loads(config.to_json()), sep=".")
    return {key: value for key, value in flat.items() if key not in _FREE_SETTINGS}
