"""The trainer as real processes: devices, hosts, signals and refusals."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time

import jax
import numpy as np
import optax
import pytest
import small_config
from samples import COMMAND, PHOTO, ROOT, command

from hpe_jax import load_model
from hpe_jax.training import loop
from hpe_jax.training.workdir import read_history

CONFIG = f"--config={ROOT / 'tests/small_config.py'}"


def start(data, workdir, *arguments, devices=1):
    line = [*COMMAND, CONFIG, f"--data={data}", f"--workdir={workdir}", *arguments]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "no_proxy": "127.0.0.1"}
    return subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    try:
        errors = process.communicate(timeout=300)[1]
    finally:
        process.kill()
    assert process.returncode == status, errors
    return errors


def train_here(data, workdir, **settings):
    config = small_config.get_config()
    config.data.path = str(data)
    config.update_from_flattened_dict(settings)
    return loop.train(config, workdir)


def weights(workdir):
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(load_model(workdir).pose.variables)])


def assert_same_training(a, b):
    losses = [[row["loss"] for row in read_history(workdir)] for workdir in (a, b)]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    assert np.quantile(abs(weights(a) - weights(b)), 0.999) < 2e-5  # a step moves a weight by up to 1e-3


def test_four_devices_give_the_update_of_one_even_with_fewer_twins_than_devices(own_data, tmp_path):
    settings = {"model.straighten": "tsir", "model.end_to_end": True, "anchor_share": 0.125}
    train_here(own_data, tmp_path / "one", **settings)
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    finish(start(own_data, tmp_path / "four", *flags, devices=4))
    assert_same_training(tmp_path / "one", tmp_path / "four")
    assert all(row["fine_agpl"] > 0 for row in read_history(tmp_path / "four"))


def test_two_hosts_give_the_result_of_one(own_data, tmp_path):
    train_here(own_data, tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--hosts=2"]
    hosts = [start(own_data, tmp_path / "two", *cluster, f"--host_id={index}") for index in range(2)]
    try:
        for host in hosts:
            finish(host)
    finally:
        for host in hosts:
            host.kill()
    assert_same_training(tmp_path / "one", tmp_path / "two")


def test_a_killed_and_a_terminated_run_reach_the_same_weights(own_data, tmp_path):
    def interrupt(number, after_step):
        process = start(
            own_data, tmp_path / "broken", "--config.max_steps=200", "--config.checkpoint_every=7"
        )
        while len(read_history(tmp_path / "broken")) < after_step and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(number)
        return process

    finish(interrupt(signal.SIGKILL, 21), -signal.SIGKILL)  # as step 21 is being saved
    errors = finish(interrupt(signal.SIGTERM, 60), 130)
    last = read_history(tmp_path / "broken")[-1]["step"]
    assert "Resuming from step" in errors and f"Saved step {last} " in errors and last < 200
    for name in ("broken", "whole"):
        train_here(own_data, tmp_path / name, max_steps=200, checkpoint_every=100)
    np.testing.assert_array_equal(weights(tmp_path / "broken"), weights(tmp_path / "whole"))


def test_another_configs_workdir_is_refused_and_left_alone(own_data, tmp_path):
    train_here(own_data, tmp_path)
    before = weights(tmp_path)
    with pytest.raises(ValueError, match=r"another config's run \(seed is 0, not 1\)"):
        train_here(own_data, tmp_path, seed=1)
    np.testing.assert_array_equal(weights(tmp_path), before)


def test_a_first_release_workdir_resumes_and_a_damaged_one_is_named(own_data, tmp_path):
    before = train_here(own_data, tmp_path)
    run = json.loads((tmp_path / "run.json").read_text())
    added = (
        "start_from",
        "tsir_reframes",
        "max_turn_deg",
        "loose_boxes",
        "nudge",
        "worn",
        "cut_off",
        "hopeless_deg",
        "framing",
        "tsir_only",
        "crop_margin",
        "local_contrast",
        "shares",
    )
    run["config"] = {key: value for key, value in run["config"].items() if not key.endswith(added)}
    (tmp_path / "run.json").write_text(json.dumps(run | {"format_version": 1}))
    jax.tree.map(np.testing.assert_array_equal, train_here(own_data, tmp_path), before)
    with pytest.raises(ValueError, match=r"augment\.worn is 0\.0, not 0\.5"):
        train_here(own_data, tmp_path, **{"augment.worn": 0.5})
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(ValueError, match=r"run\.json is damaged"):
        train_here(own_data, tmp_path)


def test_a_run_starts_from_another_models_weights(own_data, tmp_path):
    train_here(own_data, tmp_path / "first")
    train_here(
        own_data,
        tmp_path / "second",
        seed=1,
        start_from=str(tmp_path / "first"),
        **{"optimizer.learning_rate": 0.0},
    )
    first, second = (load_model(tmp_path / name).pose.variables["params"] for name in ("first", "second"))
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_a_second_release_checkpoint_of_tsir_alone_resumes(own_data, tmp_path, monkeypatch):
    def bare(part, optimizer):
        """That release's optimiser for one part, whose state was the inner one's."""

        def update(gradient, state, params):
            updates, state = optimizer.update(gradient[part], state, params[part])
            return optax.tree.zeros_like(gradient) | {part: updates}, state

        return optax.GradientTransformation(lambda params: optimizer.init(params[part]), update)

    settings = {
        "model.straighten": "tsir",
        "tsir_only": True,
        "optimizer.name": "muon",
        "checkpoint_every": 2,
    }
    with monkeypatch.context() as patch:
        patch.setattr(loop.optimizers, "only_for", bare)
        whole = train_here(own_data, tmp_path, **settings)
    shutil.rmtree(tmp_path / "checkpoints/3")
    resumed = train_here(own_data, tmp_path, **settings)
    for ours, theirs in zip(*map(jax.tree.leaves, (resumed, whole)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_training_tsir_alone_leaves_agpe_as_it_started(own_data, tmp_path):
    config = small_config.get_config()
    config.update_from_flattened_dict(
        {"data.path": str(own_data), "model.straighten": "tsir", "tsir_only": True}
    )
    before, after = loop.make_task(config).init(jax.random.key(0)), loop.train(config, tmp_path).variables
    for kind in ("params", "batch_stats"):
        same = jax.tree.map(np.array_equal, before[kind], after[kind])
        assert all(jax.tree.leaves(same["agpe"])) and not any(jax.tree.leaves(same["tsir"]))


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_checkpoint(own_data, tmp_path, monkeypatch):
    real = loop.batches

    def poisoned(*arguments):
        for step, (batch, positions) in enumerate(real(*arguments), 1):
            yield (
                batch | {"box": batch["box"] * np.nan, "landmarks": batch["landmarks"] * np.nan}
                if step == 3
                else batch,
                positions,
            )

    monkeypatch.setattr(loop, "batches", poisoned)
    with pytest.raises(FloatingPointError, match=r"at step 3\. The checkpoint of step 2 is kept"):
        train_here(own_data, tmp_path, checkpoint_every=1)
    assert np.isfinite(weights(tmp_path)).all() and (tmp_path / "checkpoints/2").is_dir()


def test_a_mistyped_key_is_an_error(tmp_path):
    done = command(CONFIG, "--config.optimizer.learning_rat=1", f"--workdir={tmp_path}")
    assert done.returncode and "learning_rat" in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_the_biwi_config_runs_end_to_end_and_its_workdir_is_a_model(own_data, tmp_path):
    small = [
        "model.backbone=tiny",
        "model.tsir_backbone=tiny",
        "model.crop_size=16",
        "imagenet=False",
        "batch_size=8",
    ]
    settings = [f"--config.{setting}" for setting in (*small, "max_steps=2")]
    done = command(
        f"--config={ROOT / 'configs/biwi.py'}", f"--data={own_data}", f"--workdir={tmp_path}", *settings
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["dataset"] == "biwi/person0:test" and (tmp_path / "losses.png").exists()
    assert len(command("estimate", PHOTO, f"--model={tmp_path}").stdout.splitlines()) >= 2
