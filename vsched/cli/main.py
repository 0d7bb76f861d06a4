"""The `vsched` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

from vsched.cli.bench import bench
from vsched.cli.bind import bind
from vsched.cli.capacity import capacity
from vsched.cli.compare import compare
from vsched.cli.config import config
from vsched.cli.convert import convert
from vsched.cli.drain import drain
from vsched.cli.explain import explain
from vsched.cli.generate import generate
from vsched.cli.run import run
from vsched.cli.schedule import schedule
from vsched.cli.size import size
from vsched.cli.snapshot import snapshot
from vsched.cli.terminal import say
from vsched.cli.warmup import warmup
from vsched.errors import InputWarning, VschedError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
_WHAT_IF = capacity, drain, size, compare
for command in (schedule, explain, *_WHAT_IF, convert, config, run, snapshot, bind, generate, bench, warmup):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"vsched {version('vsched')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version and exit."),
    ] = False,
) -> None:
    """A vectorized batch scheduler for Kubernetes that decides as kube-scheduler v1.34 does."""


def main(args: list[str] | None = None) -> None:
    if args is None:
        # Or the collector would go through all that Numba has made, several times, on the way out.
        atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            words = sys.argv[1:] if args is None else args
            status = app(words or ["--help"], prog_name="vsched", standalone_mode=False)
            sys.exit((status or 0) if words else 2)
        except typer.TyperException as error:
            say(f"error: {' '.join(error.format_message().split())}")
            sys.exit(2)
        except (KeyboardInterrupt, typer.Abort):
            sys.exit(130)
        except VschedError as error:
            say(f"error: {error}")
            sys.exit(2)
        except BrokenPipeError:
            # Python would flush standard output at exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
