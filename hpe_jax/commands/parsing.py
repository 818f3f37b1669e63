"""From the command line to a command's name and its keyword arguments."""

import argparse
import difflib
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from absl.flags import argparse_flags

from hpe_jax import __version__
from hpe_jax.commands.catalogue import COMMANDS, Command, Flag
from hpe_jax.media.addresses import without_secrets


class _Parser(argparse_flags.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)

    def error(self, message: str) -> NoReturn:
        sys.exit(f"Error: {without_secrets(message).rstrip('.')}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command's name, and the flags that were given. A mistake ends the program with one line."""
    parser, parsers = _parsers()
    known, others = parser.parse_known_args(_command_first(list(argv[1:])))
    values = vars(known)
    name = values.pop("command")
    if name is None:
        parser.error(f"Give a command: {', '.join(COMMANDS)}")

    command = COMMANDS[name]
    for word in others:
        is_flag = word.startswith("-") and word != "-"
        if is_flag and not (name == "train" and word.startswith(("--config.", "--noconfig."))):
            parsers[name].error(_unknown_flag(word.partition("=")[0], name))
        if not command.positional:
            parsers[name].error(f"Unexpected argument {word!r}")
    if command.positional:  # argparse leaves over those that follow a flag
        values[command.positional] = values.get(command.positional, []) + others
    for flag in command.flags:
        if flag.required and not values.get(flag.name.removeprefix("--")):
            parsers[name].error(f"{name} needs {flag.name}")
    return name, values


def _command_first(arguments: list[str]) -> list[str]:
    """Flags may come before the command's name, and `--config` needs none."""
    if not (arguments and arguments[0].startswith("-")):
        return arguments
    if any(word.startswith("--config") for word in arguments):
        return ["train", *arguments]
    place = next((index for index, word in enumerate(arguments) if word in COMMANDS), 0)
    return [arguments[place], *arguments[:place], *arguments[place + 1 :]]


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(
        prog="hpe-jax",
        description="Head pose estimation. `python -m hpe_jax.main` is the same program.",
        epilog=f"{_example(COMMANDS['estimate'])}\n\n`hpe-jax COMMAND --help` lists a command's flags.",
    )
    parser.add_argument("--version", action="version", version=f"hpe-jax {__version__}")
    subparsers, parsers = parser.add_subparsers(dest="command", metavar="COMMAND"), {}
    for name, command in COMMANDS.items():
        parsers[name] = subparser = subparsers.add_parser(
            name,
            help=command.summary,
            usage=f"hpe-jax {command.usage} [FLAGS]",
            description=command.summary,
            epilog=_example(command),
        )
        if command.positional and name != "train":  # overrides stay in order with their values
            subparser.add_argument(command.positional, nargs="*", help=argparse.SUPPRESS)
        for flag in command.flags:
            subparser.add_argument(flag.name, help=flag.meaning, default=argparse.SUPPRESS, **_kind(flag))
    return parser, parsers


def _kind(flag: Flag) -> dict[str, Any]:
    value = flag.usage.partition("=")[2]
    if not value:
        return {"action": "store_true"}
    return {"metavar": value, "type": flag.parse, "choices": value.split("|") if "|" in value else None}


def _example(command: Command) -> str:
    return f"example:\n  hpe-jax {command.example}"


def _unknown_flag(typed: str, name: str) -> str:
    if any(typed == flag.name for command in COMMANDS.values() for flag in command.flags):
        return f"{typed} does not apply to {name}"
    ours = [flag.name.lstrip("-") for flag in COMMANDS[name].flags]
    similar = difflib.get_close_matches(typed.lstrip("-"), ours, 1)
    return f"Unknown flag {typed}" + "".join(f" (did you mean --{flag}?)" for flag in similar)
