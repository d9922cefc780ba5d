"""What all commands share: the workspace, --config, --json, and how errors and notes reach the terminal."""

import functools
import json
import logging
import signal
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from teachtext.base.errors import InputError, TeachTextError
from teachtext.base.files import read_toml, user_path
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


captions_option = click.option(
    "--captions",
    metavar="[SPLIT=]FILE",
    multiple=True,
    help="A file with the columns video, caption and optionally split. With train=, val= or test= before it, all of "
    "it is that split. Give it once for each file.",
)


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
    show: Callable[..., str],
    name: str | None = None,
    status: Callable[[Any], int] = lambda result: 0,
    cls: type[click.Command] = click.Command,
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

        built = click.command(name, cls)(run)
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


class LateOptions(click.Command):
    """A command with options that are slow to find. They are added only once it is called."""

    def late_options(self, context: click.Context, arguments: list[str]) -> list[click.Option]:
        raise NotImplementedError

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        context.meta["teachtext.late"] = self.late_options(context, arguments)
        return super().parse_args(context, arguments)

    def get_params(self, context: click.Context) -> list[click.Parameter]:
        *own, help_option = super().get_params(context)
        return [*own, *context.meta.get("teachtext.late", ()), help_option]


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)


def _open(workspace: str | None, cache: str | None, plugins: list[str]) -> Workspace:
    from teachtext.workspace import Workspace

    logger = logging.getLogger("teachtext")
    logger.handlers, logger.level = [_Notes()], logging.INFO
    return Workspace(workspace, cache, plugins=",".join(plugins))


def config_values(path: str, command: str) -> dict[str, Any]:
    """What a file sets for a command, by the options' names in Python."""
    settings = _load_config(path)
    table = settings.get(command)
    values = settings | (table if isinstance(table, dict) else {})
    return {key.replace("-", "_"): value for key, value in values.items() if not isinstance(value, dict)}


def _load_config(path: str) -> dict[str, Any]:
    try:
        return read_toml(user_path(path), "a config file", CONFIG_BYTES)
    except InputError as error:
        raise click.BadParameter(printable(str(error)), param_hint="--config") from error


def _read_config(context: click.Context, parameter: click.Parameter, path: str | None) -> None:
    """Top-level keys serve every command that has them; a table such as [train] serves that command."""
    if path is None:
        return
    settings, root = _load_config(path), context.find_root()
    assert isinstance(root.command, click.Group)
    commands = root.command.commands
    if isinstance(settings.get("slurm"), dict):
        context.meta["teachtext.slurm"] = settings.pop("slurm")
    tables = {name: settings.pop(name) for name in commands if isinstance(settings.get(name), dict)}
    ours = _options(context.command.get_params(context))
    for table, values in {"": settings, **tables}.items():
        takers = [commands[table]] if table else list(commands.values())
        if table and isinstance(takers[0], LateOptions) and takers[0] is not context.command:
            continue  # That command checks its own table.
        known = {name for taker in takers for name in _options(_params(taker))}
        if context.command in takers:
            known.update(ours)
        unknown = [key for key in values if key.replace("-", "_") not in known]
        for taker in takers:
            if unknown and isinstance(taker, LateOptions):
                late = _options(taker.late_options(context, ["--config", path]))
                unknown = [key for key in unknown if key.replace("-", "_") not in late]
        if unknown:
            raise click.BadParameter(f"{path} sets {unknown[0]!r}, which is no option of teachtext {table}".strip())
    context.default_map = {}
    for key, value in config_values(path, root.invoked_subcommand or "").items():
        if option := ours.get(key):
            texts = list(map(str, value if isinstance(value, list) else [value]))
            context.default_map[option.name] = texts if option.multiple else ",".join(texts)


def _params(command: click.Command) -> list[click.Parameter]:
    if isinstance(command, click.Group):
        return [parameter for subcommand in command.commands.values() for parameter in subcommand.params]
    return command.params


def _options(parameters: Sequence[click.Parameter]) -> dict[str, click.Option]:
    """By the names of their flags."""
    options = (option for option in parameters if isinstance(option, click.Option))
    return {option.opts[0].lstrip("-").replace("-", "_"): option for option in options}
