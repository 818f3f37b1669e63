"""Reading the config that `--config` names, with its overrides."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from absl import flags
from ml_collections import ConfigDict, config_flags


def read_config(name: str, overrides: Sequence[str]) -> tuple[ConfigDict, str]:
    """Reads a config.

    Args:
      name: `FILE[:VARIANT]`, or `NAME[:VARIANT]` for a config that is installed with the package.
      overrides: the `--config.KEY=VALUE` arguments.

    Returns:
      The locked config, and a name for its workdir.
    """
    location, values = _located(name), flags.FlagValues()
    argv = ["hpe-jax", f"--config={location}", *overrides]
    config_flags.DEFINE_config_file("config", flag_values=values, sys_argv=argv, lock_config=True)
    try:
        _, *others = values(argv)
    except Exception as error:  # a bad key, or whatever the user's config file raises
        raise ValueError(f"in --config: {error}") from error
    if others:
        raise ValueError(f"Unexpected argument {others[0]!r}.")
    return values.config, Path(location).name.replace(".py", "").replace(":", "-")


def _located(name: str) -> str:
    file, colon, variant = name.partition(":")
    if Path(file).is_file() or Path(name).is_file():
        return name
    bundled = importlib.util.find_spec(f"hpe_configs.{file}") if file.isidentifier() else None
    if not bundled:
        raise ValueError(f"--config={name} is neither a file nor a config of the package.")
    return f"{bundled.origin}{colon}{variant}"
