"""Bundles that are published on the Hugging Face Hub."""

import os
from functools import cache
from pathlib import Path

from teachtext.base.errors import InputError
from teachtext.base.files import user_path

PREFIX = "hf:"


def is_hub_id(location: str | os.PathLike[str]) -> bool:
    return isinstance(location, str) and location.startswith(PREFIX)


def bundle_folder(location: str | os.PathLike[str]) -> Path:
    """Of a path, or of hf:ORG/NAME or hf:ORG/NAME@REVISION."""
    return _download(str(location)) if is_hub_id(location) else user_path(location)


@cache
def _download(location: str) -> Path:
    """A process asks the Hub once, and so keeps one revision."""
    from huggingface_hub import hf_hub_download, snapshot_download

    repository, _, revision = location.removeprefix(PREFIX).partition("@")
    try:
        # The record comes first, so that a repository which is no bundle is not downloaded.
        record = Path(hf_hub_download(repository, "bundle.json", revision=revision or None))
        return Path(snapshot_download(repository, revision=record.parent.name))
    except Exception as error:  # The client raises the errors of whichever HTTP library it uses.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"Cannot get the bundle {location} ({type(error).__name__}: {cause}). Check the name and the connection, "
            "that the repository has a bundle.json at its top, and for a private one, HF_TOKEN."
        ) from error
