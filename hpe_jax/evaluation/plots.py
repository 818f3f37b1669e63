"""The evaluation's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hpe_jax import Faces
from hpe_jax.evaluation.metrics import ANGLES, Errors, arem
from hpe_jax.geometry import boxes
from hpe_jax.media.drawing import draw

_SHEET_COLUMNS = 8


def error_by_band(summary: dict[str, Any]) -> Figure:
    figure = Figure((12, 3.6), layout="constrained")
    for index, (axes, name) in enumerate(zip(figure.subplots(1, 3, sharey=True), ANGLES, strict=True)):
        bands = summary["bands"][name]
        ticks = [f"{band['from_deg']} to\n{band['to_deg']}" for band in bands]
        bars = axes.bar(ticks, [band["angle_error_deg"] or 0 for band in bands], color=f"C{index}")
        axes.bar_label(bars, [f"n={band['faces'] - band['missed']}" for band in bands], fontsize=8)
        axes.set(xlabel=f"labelled {name} (°)", ylabel=f"mean {name} error (°)")
    return figure


def arem_by_samples(errors: Errors) -> Figure:
    values = arem(errors.benchmark)
    values = values[~np.isnan(values)]
    count = np.arange(1, len(values) + 1)
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(count, values.cumsum() / count)
    axes.set(xlabel="samples, in the data set's order", ylabel="AREM so far (%)", ylim=(0, None))
    return figure


def loss_curves(history: list[dict[str, Any]]) -> Figure:
    names = sorted({name for row in history for name in row} - {"step", "split"})
    rows = -(-len(names) // 4)
    figure = Figure((13, 2.8 * rows), layout="constrained")
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, 4, index)
        for split, style in (("train", "C0-"), ("validation", "C1.-")):
            if points := [
                (row["step"], row[name]) for row in history if row["split"] == split and name in row
            ]:
                axes.plot(
                    *zip(*points, strict=True), style if len(points) > 1 else style[:2] + "o", label=split
                )
        spans_decades = name != "learning_rate" and any(row.get(name, 0) > 0 for row in history)
        axes.set(title=name, xlabel="step", yscale="log" if spans_decades else "linear")
        axes.legend(fontsize=8)
    return figure


def best_and_worst(examples: Sequence[Any], faces: Faces, errors: Errors) -> Figure:
    """A row of each, with the predicted axes above and the labelled ones below."""
    ranked = np.argsort(errors.geodesic)[: np.count_nonzero(~np.isnan(errors.geodesic))].tolist()
    figure = Figure((2 * _SHEET_COLUMNS, 8.8), layout="constrained")
    for block, (title, chosen) in enumerate((("best", ranked), ("worst", ranked[::-1]))):
        for column, index in enumerate(chosen[:_SHEET_COLUMNS]):
            example, face = examples[index], faces[index : index + 1]
            views = {
                f"{title}: {errors.geodesic[index]:.1f}° off": face,
                "label": face.with_rotation(example["rotation"][None]),
            }
            box = np.where(np.isnan(example["box"]), face.box[0], example["box"])
            (x, y), reach = boxes.centre(box), 0.9 * boxes.side(box)
            for row, (caption, shown) in enumerate(views.items(), 2 * block):
                axes = figure.add_subplot(4, _SHEET_COLUMNS, row * _SHEET_COLUMNS + column + 1)
                axes.imshow(draw(example["image"], shown, captions=False))
                axes.set(title=caption, xlim=(x - reach, x + reach), ylim=(y + reach, y - reach))
                axes.set_axis_off()
    return figure
