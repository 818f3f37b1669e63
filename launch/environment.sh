# Sourced by the other scripts: makes .venv if it is missing or out of date, and activates it.
# $1 is the install target, "." or ".[dev]". PYTHON names the interpreter, 3.11 or newer.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${HPE_JAX_VENV:-$root/.venv}
stamp="$venv/installed-$(printf '%s' "$1" | tr -cd 'a-z')"
if [ ! "$stamp" -nt "$root/setup.cfg" ]; then
  [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
  echo "Installing into $venv ..." >&2
  "$venv/bin/pip" install --quiet uv
  (cd "$root" && "$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv/bin/python" --editable "$1")
  touch "$stamp"
fi
export PATH="$venv/bin:$PATH"
