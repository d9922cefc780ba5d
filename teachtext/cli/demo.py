"""`teachtext demo`: the real commands, with real pretrained encoders, on clips that it draws."""

import shlex
from pathlib import Path

import click

GERMAN_QUERY = "ein rotes Dreieck und ein blaues Dreieck"
SPOKEN_QUERY = "how many days of vacation do employees get"


@click.command()
@click.option("--workspace", default="teachtext-demo", metavar="DIR", show_default=True, help="Where everything goes.")
@click.option("--cache", metavar="DIR", help="Default: $TEACHTEXT_CACHE, or cache/ in the workspace.")
@click.pass_context
def demo(context: click.Context, workspace: str, cache: str | None) -> None:
    """Run the whole job on a small set of drawn clips."""
    from teachtext.cli.demo_clips import draw_clips

    root = context.find_root()
    places = ["--workspace", workspace, *(["--cache", cache] if cache else [])]

    def run(*arguments: str) -> None:
        click.secho(f"\n$ teachtext {shlex.join([*arguments, *places])}", bold=True)
        if status := root.command.main([*arguments, *places], "teachtext", standalone_mode=False):
            context.exit(status)

    videos, captions = Path(workspace, "shapes"), Path(workspace, "shapes.csv")
    try:
        count = draw_clips(videos, captions)
    except OSError as error:
        raise click.ClickException(
            f"Cannot draw the clips ({error}). Choose a --workspace you can write to."
        ) from error
    click.echo(
        f"Drew {count} synthetic clips of coloured shapes in {videos}, with captions made from templates.\n"
        "Half the captions call the colours by the names of teams, which only training can teach.\n"
        "The encoders are real and pretrained (2 GB to download once). The scores compare the models on this task;\n"
        "they say nothing about real video."
    )
    sources = ["--videos", str(videos), "--captions", str(captions)]
    run("extract", "shapes", *sources, "--text", "multilingual", "--frames", "1")
    run("search", "shapes", SPOKEN_QUERY, "--top", "1")
    run("train", "shapes", "--name", "teacher")
    run("distill", "shapes", "--name", "light", "--text", "multilingual", "--teachers", "teacher")
    run("evaluate", "shapes", "teacher", "light")
    run("search", "shapes", GERMAN_QUERY, "--run", "light", "--only", "pictures", "--top", "3")
    click.echo(f"\nTo search these clips in a browser: teachtext {shlex.join(['serve', 'shapes', *places])}")
