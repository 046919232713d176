"""The `strandwise` command, which converts exceptions to messages and exit codes."""

import gc
import importlib
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

import strandwise
from strandwise.cli.log_handler import logger, start_logging
from strandwise.cli.options import Threads
from strandwise.cli.progress_bar import hide_progress_bars
from strandwise.errors import StrandwiseError, TooLargeError
from strandwise.results import collect_skipped_records


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"strandwise {strandwise.__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def info() -> None:
    """Print the version, vector width, cores, memory, GPUs and cache directory."""
    from strandwise.cli.info import describe_machine

    for name, value in describe_machine().items():
        print(f"{name + ':':<14}{value}")


def warmup(threads: Threads = None) -> None:
    """Compile every kernel now, as when building a container or preparing a cluster."""
    from strandwise.cli.warmup import compile_engines

    compile_engines(threads)


def _build_app(arguments: list[str]) -> typer.Typer:
    """Register only the engine that `arguments` name, if any, which shortens start-up."""
    app = typer.Typer(
        help=strandwise.__doc__,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_parse_global_options)
    app.command()(info)
    app.command()(warmup)
    named_engines = [engine for engine in strandwise.ENGINES if [engine] == arguments[:1]]
    for engine in named_engines or strandwise.ENGINES:
        app.add_typer(importlib.import_module(f"strandwise.cli.{engine}").app, name=engine)
    return app


def _exit_immediately(status: int) -> NoReturn:
    """Exit without waiting for worker threads or for Numba's teardown."""
    if atomic_write := sys.modules.get("strandwise.io.atomic_write"):
        atomic_write.remove_temporary_files()
    hide_progress_bars()
    os._exit(status)


def run(arguments: list[str]) -> int:
    """Run a command and return its exit status."""
    start_logging()
    app = _build_app(arguments)
    skipped: list[TooLargeError] = []
    try:
        with collect_skipped_records(skipped):
            status = app(arguments, prog_name="strandwise", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f" See '{context.command_path} --help'." if context else ""
        logger.error("%s%s", " ".join(error.format_message().split()), hint)
        return 2
    except MemoryError as error:
        logger.error("%s", str(error) or "out of memory; use fewer threads or less input")
        return 1
    except StrandwiseError as error:
        logger.error("%s", error)
        return 2
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        logger.error("%s%s", location, error.strerror or error)
        return 2
    return status or int(bool(skipped))


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads busy-wait
    gc.set_threshold(20_000)  # the default spends a sixth of start-up on garbage collection
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop_signal) != signal.SIG_IGN:
            signal.signal(stop_signal, lambda number, _: _exit_immediately(128 + number))
    signal.signal(signal.SIGPIPE, lambda *_: _exit_immediately(0))
    _exit_immediately(run(sys.argv[1:] or ["--help"]))
