#!/usr/bin/env bash
# Sets everything up, then runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh" ".[dev]"
cd "$root"
python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal "$@"
