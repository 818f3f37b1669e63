"""A model's error with each stage switched on and off: how its readout and refinement are chosen.

python benchmarks/stages.py DATASET DATA [MODEL]
"""

import dataclasses
import sys

import numpy as np
from common import report

import hpe_datasets
from hpe_jax import load_model
from hpe_jax.estimation.programs import compile_on_demand
from hpe_jax.evaluation import metrics, predict


def main(dataset: str, data: str, name: str = "default") -> None:
    compile_on_demand()
    model, examples = load_model(name), list(hpe_datasets.load(dataset, data))
    variants = [{"refine_share": share} for share in (0.0, 0.1, 1.0)]
    if model.spec.method == "agpe":
        variants += [{"straighten": "none"}] + [{"readout": "bins"}] * model.spec.bins
    for changes in variants:
        pose = dataclasses.replace(model.pose, spec=dataclasses.replace(model.spec, **changes))
        variant = dataclasses.replace(model, pose=pose)
        labels, faces = predict.predict(variant, examples, detect=False)
        errors = metrics.face_errors(labels, faces)
        report(
            "stages",
            **changes,
            mae_deg=float(errors.benchmark.mean()),
            arem_percent=float(metrics.arem(errors.benchmark).mean()),
            geodesic_deg=float(errors.geodesic.mean()),
            expected_deg=float(np.mean(faces.error_deg)),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
