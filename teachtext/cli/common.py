"""What all commands share: the workspace, --config, --json, and how errors and notes reach the terminal."""

import functools
import json
import logging
import signal
import tomllib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from teachtext.base.errors import InputError, TeachTextError
from teachtext.base.files import read_input, user_path
from teachtext.cli.tables import printable

if TYPE_CHECKING:
    from teachtext.workspace import Workspace

INTERRUPTED = 130
CONFIG_BYTES = 1 << 20

device_option = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")


def list_option(flag: str, help: str, metavar: str = "A,B") -> Callable[..., Any]:
    """Names with commas between them. Giving the option again adds to them."""
    return click.option(
        flag, metavar=metavar, multiple=True, callback=lambda _, __, values: ",".join(values) or None, help=help
    )


def path_option(flag: str, metavar: str, help: str) -> Callable[..., Any]:
    """One path. A second one is refused, where click would drop the first."""

    def single(context: click.Context, parameter: click.Parameter, paths: tuple[str, ...]) -> str | None:
        if len(paths) > 1:
            raise click.BadParameter("give it once.")
        return paths[0] if paths else None

    return click.option(flag, metavar=metavar, multiple=True, callback=single, help=help)


def compute_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """The options that say where work runs."""
    options = [
        device_option,
        click.option("--workers", type=int, help="Worker processes on this machine. Default: one for each GPU."),
        click.option("--scheduler", metavar="ADDRESS", help="Use the workers of a running `dask scheduler`."),
        click.option(
            "--slurm", is_flag=True, callback=_slurm_settings, help="Submit workers, as [slurm] in --config says."
        ),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def _slurm_settings(context: click.Context, parameter: click.Parameter, wanted: bool) -> dict[str, Any] | None:
    return context.meta.get("teachtext.slurm", {}) if wanted else None


def command(
    show: Callable[..., str], name: str | None = None, status: Callable[[Any], int] = lambda result: 0
) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of `function(workspace, **options)`. Its result is printed by `show`, or as JSON.

    If the command has a --format, that goes to `show`.
    """

    def decorate(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def run(workspace: str | None, cache: str | None, plugin: list[str], as_json: bool, **options: Any) -> None:
            style = [options.pop("format")] if "format" in options else []
            # SIGTERM is treated like Ctrl-C, so that workers and queued jobs are closed.
            terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                result = function(_open(workspace, cache, plugin), **options)
            except TeachTextError as error:
                raise click.ClickException(printable(str(error))) from error
            except KeyboardInterrupt:
                click.echo("Interrupted. Finished work is saved; run the same command to go on.", err=True)
                click.get_current_context().exit(INTERRUPTED)
            except OSError as error:
                remedy = "Check the path, its permissions and the free disk space, then run this again."
                raise click.ClickException(printable(f"{error}. {remedy}")) from error
            finally:
                signal.signal(signal.SIGTERM, terminate)
            click.echo(json.dumps(result, indent=2) if as_json or style == ["json"] else show(result, *style))
            click.get_current_context().exit(status(result))

        built = click.command(name)(run)
        built.params += [
            click.Option(["--workspace"], metavar="DIR", help="Default: $TEACHTEXT_WORKSPACE, or ./workspace."),
            click.Option(["--cache"], metavar="DIR", help="Default: $TEACHTEXT_CACHE, or cache/ in the workspace."),
            click.Option(
                ["--plugin"], metavar="MODULE", multiple=True, help="A module that stored runs and features may import."
            ),
            click.Option(
                ["--config"],
                metavar="FILE",
                is_eager=True,
                expose_value=False,
                callback=_read_config,
                help="A TOML file of options. The command line overrides it.",
            ),
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document."),
        ]
        return built

    return decorate


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)


def _open(workspace: str | None, cache: str | None, plugins: list[str]) -> "Workspace":
    from teachtext.workspace import Workspace

    logger = logging.getLogger("teachtext")
    logger.handlers, logger.level = [_Notes()], logging.INFO
    return Workspace(workspace, cache, plugins=",".join(plugins))


def _read_config(context: click.Context, parameter: click.Parameter, path: str | None) -> None:
    """Top-level keys serve every command that has them; a table such as [train] serves that command."""
    if path is None:
        return
    try:
        settings = tomllib.loads(read_input(user_path(path), "a config file", CONFIG_BYTES).decode("utf-8-sig"))
    except InputError as error:
        raise click.BadParameter(printable(str(error))) from error
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{path} is not valid TOML in UTF-8: {error}") from error
    group = context.find_root().command
    assert isinstance(group, click.Group)
    options = {name: _options(subcommand) for name, subcommand in group.commands.items()}
    if isinstance(settings.get("slurm"), dict):
        context.meta["teachtext.slurm"] = settings.pop("slurm")
    tables = {name: settings.pop(name) for name in options if isinstance(settings.get(name), dict)}
    for table, values in {"": settings, **tables}.items():
        for key in values:
            if not any(key.replace("_", "-") in options[name] for name in ([table] if table else options)):
                raise click.BadParameter(f"{path} sets {key!r}, which is no option of teachtext {table}".strip())
    name = context.find_root().invoked_subcommand or ""
    command_options = _options(context.command)
    context.default_map = {}
    for key, value in [*settings.items(), *tables.get(name, {}).items()]:
        if option := command_options.get(key.replace("_", "-")):
            values = list(map(str, value if isinstance(value, list) else [value]))
            context.default_map[option.name] = values if option.multiple else ",".join(values)


def _options(command: click.Command) -> dict[str, click.Option]:
    if isinstance(command, click.Group):
        return {
            flag: option for subcommand in command.commands.values() for flag, option in _options(subcommand).items()
        }
    return {option.opts[0].lstrip("-"): option for option in command.params if isinstance(option, click.Option)}
