"""The `leafscout` command: parse, call, print. Each command imports what it needs when it runs."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer

from leafscout import __version__
from leafscout.cli import (
    adapt,
    audit,
    diagnose,
    download,
    evaluate,
    export,
    measure,
    segment,
    serve,
    study,
    survey,
    train,
)
from leafscout.cli.terminal import escape_control_characters
from leafscout.cli.windows_arguments import expand_arguments
from leafscout.errors import LeafscoutError

app = typer.Typer(
    help="Diagnose apple leaf diseases from photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("serve")(serve.run_serve_command)
app.command("diagnose")(diagnose.run_diagnose_command)
app.command("measure")(measure.run_measure_command)
app.command("survey")(survey.run_survey_command)
app.command("adapt")(adapt.run_adapt_command)
app.command("segment")(segment.run_segment_command)
app.command("export")(export.run_export_command)
app.command("download")(download.run_download_command)
app.command("audit")(audit.run_audit_command)
app.command("train")(train.run_train_command)
app.command("evaluate")(evaluate.run_evaluate_command)
app.command("study")(study.run_study_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"leafscout {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


class _EscapingFormatter(logging.Formatter):
    """Escapes control characters, since messages contain file names."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(escape_control_characters, super().format(record).split("\n")))


def main() -> None:
    atexit.register(gc.freeze)  # the collections at exit take a tenth of a one-photo run
    # Both streams are UTF-8 on every system, and no file name may crash the printing.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    logger = logging.getLogger("leafscout")
    logger.handlers = [logging.StreamHandler()]
    logger.handlers[0].setFormatter(_EscapingFormatter())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        arguments = expand_arguments(sys.argv[1:]) if sys.platform == "win32" else None
        app(arguments, prog_name="leafscout")
    except (LeafscoutError, OSError) as error:
        logger.error("Error: %s", error)
        sys.exit(2)
