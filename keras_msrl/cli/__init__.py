"""The `msrl` command."""

from keras_msrl.cli.commands import main

__all__ = ["main"]
