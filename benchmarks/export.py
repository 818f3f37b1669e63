"""The whole-image ONNX file in float32 and in eight bits: errors on AFLW2000, and CPU time on one thread.

python benchmarks/export.py DATA [MODEL [STEP]]

Every STEP-th face is taken. The calibration photos are the validation scenes.
"""

import sys
import time

import numpy as np
import onnxruntime
from common import report

import hpe_datasets
from hpe_jax import load_model
from hpe_jax.evaluation.predict import labelled_one
from hpe_jax.exporting import nets
from hpe_jax.exporting.quantise import quantise
from hpe_jax.exporting.translate import to_onnx
from hpe_jax.geometry import rotations


def measure(job: str, content: bytes, examples: list[dict[str, np.ndarray]]) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, errors, seconds = onnxruntime.InferenceSession(content, options), [], []
    for example in examples:
        start = time.process_time()
        valid, box, *angles = session.run(
            ["valid", "box", "pitch", "yaw", "roll"], {"image": example["image"]}
        )
        seconds.append(time.process_time() - start)
        if (index := labelled_one(box[valid], example["box"])) is not None:
            errors.append(abs(rotations.wrap(np.array(angles)[:, index] - example["angles"])))
    report(
        job,
        found=len(errors) / len(examples),
        mae_deg=float(np.mean(errors)),
        median_ms=1e3 * float(np.median(seconds)),
        megabytes=len(content) / 1e6,
    )


def main(data: str, model: str = "default", step: str = "1") -> None:
    faces, scenes = hpe_datasets.load("aflw2000", data), hpe_datasets.load("scenes_parquet:validation", data)
    examples = [faces[index] for index in range(0, len(faces), int(step))]
    net = nets.whole_image(load_model(model), 450, 450, max_faces=4)
    graph = to_onnx(net.function, net.input_name, net.example)
    measure("float32", graph.SerializeToString(), examples)
    quantise(graph, lambda: ({"image": x} for i in range(100) for x in net.inputs_from(scenes[i]["image"])))
    measure("int8", graph.SerializeToString(), examples)


if __name__ == "__main__":
    main(*sys.argv[1:])
