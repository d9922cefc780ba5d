"""`teachtext demo`: the real commands, with real pretrained encoders, on clips that it draws."""

import shlex
from pathlib import Path

import click

QUERY = "a red circle on a black background"
TEACHERS = ("gpt2", "roberta", "w2v-captions")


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

    videos, captions = Path(workspace, "demo-clips"), Path(workspace, "demo-captions.csv")
    try:
        count = draw_clips(videos, captions)
    except OSError as error:
        raise click.ClickException(
            f"Cannot draw the clips ({error}). Choose a --workspace you can write to."
        ) from error
    click.echo(
        f"Drew {count} synthetic clips of coloured shapes in {videos}, with captions made from templates.\n"
        "The encoders are real and pretrained (1.9 GB to download once). The scores show that the commands work;\n"
        "they say nothing about real video."
    )
    sources = ["--videos", str(videos), "--captions", str(captions)]
    run("extract", "demo", *sources, "--experts", "siglip", "--text", ",".join(TEACHERS), "--frames", "2")
    run("train", "demo", "--name", "zero-shot", "--model", "zero-shot")
    settings = ["--model", "moee", "--epochs", "40", "--batch-size", "16"]
    teachers = [f"teacher-{text}" for text in TEACHERS]
    for name, text in zip(teachers, TEACHERS, strict=True):
        run("train", "demo", "--name", name, "--text", text, *settings)
    run("distill", "demo", "--name", "student", "--text", "gpt2", "--teachers", ",".join(teachers), *settings)
    run("evaluate", *teachers, "student", "zero-shot")
    run("search", "demo", QUERY, "--run", "student", "--top", "5")
    click.echo(f"\nTo search these clips in a browser: teachtext {shlex.join(['serve', 'demo', *places])}")
