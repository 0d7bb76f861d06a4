"""The `vsched` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import copy
import functools
import itertools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer
import typer.core

from vsched.cli import memory
from vsched.cli.bench import bench
from vsched.cli.bind import bind
from vsched.cli.capacity import capacity
from vsched.cli.compare import compare
from vsched.cli.config import config
from vsched.cli.convert import convert
from vsched.cli.drain import drain
from vsched.cli.ending import skip_collection_at_exit
from vsched.cli.explain import explain
from vsched.cli.generate import generate
from vsched.cli.output import sparing_inputs
from vsched.cli.replay import replay
from vsched.cli.rollout import rollout
from vsched.cli.run import run
from vsched.cli.schedule import schedule
from vsched.cli.shrink import shrink
from vsched.cli.size import size
from vsched.cli.snapshot import snapshot
from vsched.cli.terminal import is_kubectl_plugin, say
from vsched.cli.warmup import warmup
from vsched.errors import InputWarning, VschedError

# The commands, under the headings that `--help` gives them.
_BY_JOB: dict[str, tuple[Callable[..., None], ...]] = {
    "Place pending pods": (schedule, explain),
    "Rehearse a change": (rollout, drain, capacity, size, shrink),
    "Replay jobs, and compare policies": (replay, compare),
    "Schedule in a real cluster": (run, snapshot, bind),
    "Prepare input, and measure": (convert, config, generate, bench, warmup),
}


class _CommandsByJob(typer.core.TyperGroup):
    """Lists the commands in groups."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write a section for each group."""
        width = max(map(len, self.commands))
        for heading, commands in _BY_JOB.items():
            names = [command.__name__ for command in commands]
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self.commands[name].short_help) for name in names])


app = typer.Typer(
    cls=_CommandsByJob,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help shows a switch as if it took a <bool>
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in itertools.chain(*_BY_JOB.values()):
    summary = (command.__doc__ or "").partition("\n")[0]
    app.command(command.__name__, short_help=summary)(sparing_inputs(command))


def _show_version(wanted: bool) -> None:
    """Print the version and end the command, if --version was given."""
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
    """A vectorized batch scheduler for Kubernetes that decides as kube-scheduler does."""


def main(args: list[str] | None = None) -> None:
    """Run the command line and exit with its status. `args` stands in for the process's arguments."""
    if args is None:
        skip_collection_at_exit()
        # vsched does no linear algebra, and NumPy's threads for it spin for a while when it is imported.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # The engine touches little of its large arrays, and a huge page is cleared whole at the first touch.
        os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
        if sys.argv[1:2] != ["run"]:  # a scheduler's log must not be held back
            memory.supervise_if_limited()
    try:
        sys.exit(_run(sys.argv[1:] if args is None else args))
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)
    except (BrokenPipeError, SystemExit) as error:
        # Typer and Rich turn a closed pipe into status 1, which is --check's. 141 is what SIGPIPE gives.
        if not any(isinstance(each, BrokenPipeError) for each in (error, error.__context__)):
            raise
        # Python would flush both streams at exit, and complain.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(141)


def _app_for(words: list[str]) -> typer.Typer:
    """Return the app with only the command that the first word names, or with all if it names none.

    Typer builds a validator for each option of each command that it has, which is slow.
    """
    narrowed = copy.copy(app)
    named = [each for each in app.registered_commands if each.name in words[:1]]
    narrowed.registered_commands = named or app.registered_commands
    return narrowed


def _run(words: list[str]) -> int:
    """Run a command and return its exit status. Each warning and error is one line on standard error."""
    say_once = functools.cache(say)  # a search meets the same cause in each of its trials
    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = lambda message, *_, **__: say_once(f"warning: {message}")
        try:
            status = _app_for(words)(
                words or ["--help"],
                prog_name="kubectl vsched" if is_kubectl_plugin() else "vsched",
                standalone_mode=False,
            )
        except typer.TyperException as error:
            context = getattr(error, "ctx", None)
            hint = f" See {context.command_path} --help." if context else ""
            message = " ".join(error.format_message().replace("Value error, ", "").split())
            if not message.endswith((".", "?", "?)")):
                message += "."
            say(f"error: {message}{hint}")
            return 2
        except BaseException as error:  # a panic of Polars is no Exception
            if not memory.is_out_of_memory(error):
                if not isinstance(error, VschedError):
                    raise
                say(f"error: {error}")
                return 2
        else:
            return (status or 0) if words else 2  # without words, the help stood in for a usage error
    # Only here, since the traceback held on to all that was allocated.
    say(memory.MESSAGE)
    return 2
