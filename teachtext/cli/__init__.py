"""The `teachtext` command. Each subcommand parses its options, calls one Workspace method and prints."""

import click

from teachtext.base.process import prepare_process
from teachtext.cli import cache, demo, exchange, features, models, report, search, serve


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="teachtext")
def main() -> None:
    """Find videos from a sentence.

    Start with `extract`, then `search`. With captions, `train` or `distill` a model and `evaluate` it.
    """
    prepare_process()


for command in (
    *(features.extract, models.tune_text, features.download, features.status),
    *(exchange.import_, exchange.export, cache.cache),
    *(models.train, models.distill, models.sweep, models.evaluate),
    *(search.search, serve.serve, report.report, demo.demo),
):
    main.add_command(command)
