#!/usr/bin/env bash
# Sets everything up, then estimates and draws the poses on the bundled photo.
set -euo pipefail
source "$(dirname "$0")/environment.sh" .
cd "$root"
python -m hpe_jax.main estimate hpe_jax/assets/astronaut.jpg --annotate=demo/astronaut.jpg --overwrite
echo "The drawing is in $root/demo/astronaut.jpg" >&2
