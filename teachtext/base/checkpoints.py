"""Find pretrained weights on the Hugging Face Hub or in a folder, and pin exactly which they are."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from teachtext.base.errors import EncoderError
from teachtext.base.files import digest, user_path
from teachtext.base.fingerprints import fingerprint

POOLING = "1_Pooling/config.json"  # Of sentence-transformers, and the only file that is needed from a subfolder.
SETTINGS = ["*.json", "*.txt", "*.model", POOLING]
SAFE_WEIGHTS = "model*.safetensors"
TORCH_WEIGHTS = "pytorch_model*.bin"
BAR_DELAY_SECONDS = 2.0


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """Files that never change: `revision` is a Hub commit, or a hash of local files' contents."""

    location: str
    revision: str
    files: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        return Path(self.location).is_absolute()

    def folder(self, fingerprints: Path) -> Path:
        """Where the pinned files are. The network is used only for files that this machine lacks."""
        if self.is_local:
            if not Path(self.location).is_dir() or self._local_revision(fingerprints) != self.revision:
                raise EncoderError(
                    f"The checkpoint in {self.location} has changed or gone since its features were extracted. "
                    "Put it back, extract and train again with the new one, or remove its feature with extract --drop."
                )
            return Path(self.location)
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        try:
            # hf_hub_download alone would go online even for a file that it has.
            held = {name: try_to_load_from_cache(self.location, name, revision=self.revision) for name in self.files}
            paths = [
                path if isinstance(path, str) else hf_hub_download(self.location, name, revision=self.revision)
                for name, path in held.items()
            ]
        except Exception as error:
            raise _unavailable(self.location, error) from error
        return Path(paths[self.files.index("config.json")]).parent

    def _local_revision(self, fingerprints: Path) -> str:
        if "config.json" in self.files:  # In a transformers checkpoint, a file that was added counts too.
            return pin(self.location, fingerprints).revision
        return pin_files(Path(self.location), self.files, fingerprints).revision

    def config(self, fingerprints: Path) -> dict[str, Any]:
        """The model's config.json."""
        path = self.folder(fingerprints) / "config.json"
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise EncoderError(f"{path} is not valid JSON ({error}). Save or download the model again.") from error


def pin(location: str, fingerprints: Path, revision: str | None = None) -> Checkpoint:
    """Pin a local folder as it is now, or download and pin a revision of a Hub model, by default the latest."""
    local = user_path(location)
    if local.is_dir():
        files = _model_files(local, location)
        return pin_files(local.resolve(), files, fingerprints)
    if location.startswith(("/", ".", "~")):
        raise EncoderError(f"There is no folder {location}. Give a folder made by save_pretrained, or ORG/MODEL.")
    try:
        folder = _download(location, revision, [*SETTINGS, SAFE_WEIGHTS])
        if not any(folder.glob(SAFE_WEIGHTS)):
            _download(location, folder.name, [TORCH_WEIGHTS])
    except Exception as error:
        raise _unavailable(location, error) from error
    return Checkpoint(location=location, revision=folder.name, files=_model_files(folder, location))


def pin_files(folder: Path, files: tuple[str, ...], fingerprints: Path) -> Checkpoint:
    """Pin local files by their contents."""
    found, unread = fingerprint(folder, files, fingerprints)
    for name, reason in unread.items():
        raise EncoderError(f"{folder / name}: {reason}.")
    return Checkpoint(location=str(folder), revision=digest([found[name].key for name in files]), files=files)


def _download(location: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class DownloadBar(tqdm):
        """Shows only once it has run for a while, so that files which are already here print nothing."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **{**options, "delay": BAR_DELAY_SECONDS})

        def refresh(self, *arguments: Any, **options: Any) -> None:
            if not self.disable and self.format_dict["elapsed"] >= BAR_DELAY_SECONDS:
                super().refresh(*arguments, **options)

    # The Hub's "*" crosses folders. Subfolders hold exports for other runtimes, except the numbered steps.
    folder = snapshot_download(
        location, revision=revision, allow_patterns=patterns, ignore_patterns="[!0-9]*/*", tqdm_class=DownloadBar
    )
    return Path(folder)


def _model_files(folder: Path, location: str) -> tuple[str, ...]:
    weights = list(folder.glob(SAFE_WEIGHTS)) or list(folder.glob(TORCH_WEIGHTS))
    if not weights or not (folder / "config.json").exists():
        raise EncoderError(
            f"{location} lacks config.json or weights (model.safetensors or pytorch_model.bin). "
            "Give a transformers checkpoint, as save_pretrained writes it."
        )
    settings = [path for pattern in SETTINGS for path in folder.glob(pattern)]
    names = (path.relative_to(folder).as_posix() for path in settings + weights)
    return tuple(sorted(name for name in names if not name.startswith(".")))


def _unavailable(location: str, error: Exception) -> EncoderError:
    # The Hub client raises the errors of whichever HTTP library it uses, so callers catch them all.
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    # Where a file's download is refused, the Hub client may give that as the cause of another error.
    errors = (error, error.__cause__)
    if any(isinstance(own, GatedRepoError) for own in errors):
        return EncoderError(
            f"{location} is a gated model. Accept its terms on its Hugging Face page, then set HF_TOKEN to an access "
            "token of that account, wherever the model is downloaded."
        )
    if any(isinstance(own, RepositoryNotFoundError) for own in errors):
        return EncoderError(
            f"Cannot download {location}: the Hugging Face Hub has no such model, or it is private. Check the name, "
            "set HF_TOKEN to an access token that may read it, or give a local copy as hf:FOLDER."
        )
    cause = " ".join(str(error).split())[:200]
    return EncoderError(
        f"Cannot download {location} from the Hugging Face Hub ({type(error).__name__}: {cause}). "
        "Check the name and the connection, or give a local copy as hf:FOLDER."
    )
