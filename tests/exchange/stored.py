"""What a workspace holds, for comparison."""

from teachtext.base.files import text_key


def stored(workspace, label, dataset="d"):
    """A feature's rows by video name or caption. Every item must be in the cache, if only as absent or failed."""
    loaded = workspace.datasets.load(dataset)
    keys = {video.name: video.key for video in loaded.videos}
    if label.startswith("text/"):
        keys = {text: text_key(text) for text in loaded.texts}
    feature = workspace.cache.open(workspace.datasets.pins(dataset).labelled()[label])
    assert not feature.missing(keys.values())
    return {list(keys)[position]: rows for position, rows in feature.read(list(keys.values()))}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
