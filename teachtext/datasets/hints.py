"""What to say when a command names a dataset that is not there."""

import os
import re
import shlex
from pathlib import Path

from teachtext.base.errors import InputError, some


def refuse_path(name: object) -> None:
    """Raise if what stands for a dataset's name is a folder or a file."""
    if not (isinstance(name, str | os.PathLike) and os.path.exists(path := os.path.expanduser(name))):
        return
    is_folder = os.path.isdir(path)
    folder = Path(os.path.abspath(path if is_folder else os.path.dirname(path)))
    dataset = re.sub(r"\W+", "-", folder.name.lower()).strip("-")[:100] or "videos"
    quoted = shlex.quote(str(folder))
    raise InputError(
        f"{name} is a {'folder' if is_folder else 'file'}, and this command takes the name of a dataset. "
        f"Search the folder in a browser with `teachtext serve {quoted}`, "
        f"or index it with: teachtext extract {dataset} --videos {quoted}"
    )


def no_dataset(name: str, workspace: Path, known: list[str]) -> InputError:
    """Commands look in ./workspace, so the usual cause is that this one was run in another folder."""
    lacking, here = f"There is no dataset {name!r} in {workspace}", Path.cwd()
    nearby = [here, *here.parents, Path(os.path.expanduser("~"))]
    for place in (place for folder in nearby for place in (folder / "workspace", folder)):
        if os.path.exists(place / "datasets" / name / "current.json"):
            return InputError(f"{lacking}, but there is one in {place}. Add: --workspace {shlex.quote(str(place))}")
    make = f"teachtext extract {name} --videos {name if os.path.isdir(name) else 'DIR'}"
    if known:
        return InputError(f"{lacking} (datasets: {some(known)}). Make it with: {make}")
    return InputError(
        f"{lacking}, nor any other. If you made it in another folder, run this there, or add "
        f"--workspace THAT_FOLDER/workspace. Otherwise make it with: {make}"
    )
