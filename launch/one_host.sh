#!/usr/bin/env bash
# Trains on every device of this host. Run it again to resume.
#
#   launch/one_host.sh --config=configs/wild.py --data=PATH --workdir=DIR
#
# For NVIDIA GPUs, once: .venv/bin/pip install "jax[cuda12]"
set -euo pipefail
source "$(dirname "$0")/environment.sh" .
# Huge pages spare a CPU run the page faults of each step's buffers.
export GLIBC_TUNABLES=${GLIBC_TUNABLES:-glibc.malloc.hugetlb=1}
exec python -m hpe_jax.main "$@"
