#!/usr/bin/env bash
# Trains on a Slurm cluster, with one task for each GPU. Submit it from the checkout, after making .venv:
#
#   sbatch launch/slurm.sh --config=configs/wild.py --data=PATH --workdir=DIR
#
# The workdir and TFDS_DATA_DIR must be on a file system that the nodes share. Two minutes before the
# time limit the run saves and stops; submit it again to resume.
#SBATCH --job-name=hpe-jax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@120
set -euo pipefail
srun "${HPE_JAX_VENV:-.venv}/bin/python" -m hpe_jax.main --distributed "$@"
