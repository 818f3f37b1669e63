import numpy as np
import scipy.stats

import hpe_datasets
from hpe_jax.rendering.assets import load_assets
from hpe_jax.tracking.appearance import PART_COUNT, Descriptor, distance
from hpe_jax.training import metric_learning
from hpe_jax.training.metric_learning import Pair


def area_under_roc(pairs, metric=None):
    distances = np.array([distance(pair.a, pair.b, metric) for pair in pairs])
    differ = np.array([pair.differ for pair in pairs])
    wins = scipy.stats.mannwhitneyu(distances[differ], distances[~differ]).statistic
    return wins / differ.sum() / (~differ).sum()


def test_the_fit_finds_the_one_part_that_tells_people_apart(monkeypatch):
    def sighting(trait):
        colour = rng.normal(0, 0.2, (PART_COUNT, 4))
        colour[3] = trait + 0.1 * colour[3]
        return Descriptor(colour, np.ones(PART_COUNT))

    def pairs(count, differ):
        traits = rng.normal(0, 0.2, (count, 2, 4))
        return [Pair(sighting(two[0]), sighting(two[int(differ)]), np.array(differ)) for two in traits]

    rng = np.random.default_rng(0)
    monkeypatch.setattr(metric_learning, "_STEPS", 200)
    metric = metric_learning.fit(pairs(500, False) + pairs(250, True), pairs(250, True))
    unseen = pairs(200, False) + pairs(200, True)
    assert metric.weight.argmax() == 3 and area_under_roc(unseen, metric) > 0.98 > area_under_roc(unseen)


def test_the_shipped_metric_tells_real_neighbours_from_one_person_in_another_light(data):
    assets, photos = load_assets(data, "validation"), hpe_datasets.load("scenes_parquet:validation", data)
    rendered = [pair for seed in range(4) for pair in metric_learning.pairs_from(assets, seed)]
    real = [pair for photo in photos for pair in metric_learning.pairs_in(photo)]
    assert area_under_roc(rendered) > 0.9
    assert area_under_roc([pair for pair in rendered if not pair.differ] + real) > 0.9
