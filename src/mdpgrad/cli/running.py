"""Runs a command: errors as one line, a progress bar, and a prompt answer to Ctrl-C."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec

import typer

from mdpgrad import progress
from mdpgrad.errors import Error, PrecisionError

Arguments = ParamSpec("Arguments")


def guarded(command: Callable[Arguments, str]) -> Callable[Arguments, None]:
    """Print what `command` returns. It runs on a second thread, as kernels ignore Ctrl-C."""

    @wraps(command)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        def work(listener: progress.Listener) -> str:
            with progress.listen(listener):
                return command(*arguments, **options)

        try:
            with _bar() as listener:
                job = ThreadPoolExecutor(1).submit(work, listener)
                while not wait([job], timeout=0.05).done:
                    pass
            typer.echo(job.result())
        except KeyboardInterrupt:
            print("mdpgrad: interrupted", file=sys.stderr, flush=True)
            os._exit(130)
        except BrokenPipeError:
            raise
        except (Error, OSError, MemoryError) as error:
            print(f"mdpgrad: error: {error}", file=sys.stderr)
            raise typer.Exit(1 if isinstance(error, PrecisionError) else 2) from None

    return run


@contextmanager
def _bar() -> Iterator[progress.Listener]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)
