"""The commands that train agents."""

import click

COMMANDS: list[click.Command] = []
