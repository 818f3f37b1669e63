#!/usr/bin/env bash
# Trains on every worker of a Cloud TPU pod.
#
#   launch/tpu_pod.sh NAME ZONE CHECKOUT --config=configs/wild.py --data=PATH --workdir=DIR
#
# CHECKOUT is this repository's folder on the workers. The workdir must be on a disk that they share.
set -euo pipefail
name=$1 zone=$2 checkout=$3
shift 3
setup="cd $(printf '%q' "$checkout") && source launch/environment.sh . && pip install --quiet 'jax[tpu]'"
train="python -m hpe_jax.main --distributed --config.dtype=bfloat16 $(printf '%q ' "$@")"
gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$setup && $train"
