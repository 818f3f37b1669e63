"""Paper [A]'s ablation at reduced scale: trains each row, and tests it upright and turned by up to ±60°.

    python benchmarks/ablation.py DATA WORKDIRS [--seeds 0 1]

DATA holds `faces/` and AFLW2000. A stopped run goes on where it was.
"""

import argparse
from pathlib import Path

import corruptions
import numpy as np
from common import report
from ml_collections import ConfigDict

import hpe_datasets
from hpe_configs import reduced
from hpe_jax import load_model
from hpe_jax.estimation.programs import compile_on_demand
from hpe_jax.evaluation import metrics, predict
from hpe_jax.geometry import rotations
from hpe_jax.training import loop
from hpe_jax.training.workdir import read_history

MAX_TURN_DEG = 60.0
STEPS, TSIR_STEPS = 2500, 8000
ROWS = ("baseline", "agpl", "tsir", "both", "anchor")


def config_of(row: str, data: Path, seed: int) -> ConfigDict:
    """Every row trains on the same turns. "anchor" is "tsir" with the true δ₀ in TSIR's place."""
    config = reduced.get_config(f"ablation_{row.replace('anchor', 'tsir')}")
    config.model.update(backbone="slim", crop_size=48)
    config.augment.update(any_turn=0.5, max_turn_deg=MAX_TURN_DEG)
    config.seed, config.max_steps, config.data.path = seed, STEPS, str(data)
    if row == "anchor":
        config.model.straighten = "anchor"
    return config


def turned(face: corruptions.Example, rng: np.random.Generator) -> corruptions.Example:
    moved = corruptions.turned(face, rng, rng.uniform(0, MAX_TURN_DEG))
    depths = face["landmarks"][:, 2:]
    return moved | {
        "angles": rotations.to_angles(moved["rotation"]),
        "landmarks": np.c_[moved["landmarks"], depths],
    }


def tsir_error(workdir: Path) -> list[float]:
    """The root-mean-square error of δ̂ on the validation faces, at each checkpoint."""
    rows = [row for row in read_history(workdir) if row["split"] == "validation" and "turn" in row]
    return [round(row["turn"] ** 0.5, 2) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("workdirs", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=(0, 1))
    args = parser.parse_args()
    compile_on_demand()
    upright, rng = list(hpe_datasets.load("aflw2000", args.data)), np.random.default_rng(0)
    tests = {"upright": upright, "turned": [turned(face, rng) for face in upright]}
    for seed in args.seeds:
        config, pretrained = config_of("tsir", args.data, seed), args.workdirs / f"pretrained-{seed}"
        config.update(tsir_only=True, max_steps=TSIR_STEPS)
        loop.train(config, pretrained)
        report("TSIR alone", seed=seed, turn_deg=tsir_error(pretrained))
        for row in ROWS:
            config, workdir = config_of(row, args.data, seed), args.workdirs / f"{row}-{seed}"
            if config.model.straighten == "tsir":
                config.start_from = str(pretrained)
            loop.train(config, workdir)
            for test, faces in tests.items():
                errors = metrics.face_errors(*predict.predict(load_model(workdir), faces, detect=False))
                means = {name: float(getattr(errors, name).mean()) for name in errors._fields[:3]}
                report(row, seed=seed, test=test, **means, turn_deg=tsir_error(workdir)[-1:])


if __name__ == "__main__":
    main()
