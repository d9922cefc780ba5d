"""Stand-ins for videos. Datasets only hash them, so any bytes will do."""


def write(folder, files):
    """Write {path: text}. A list of paths gives files that all differ."""
    for name, content in files.items() if isinstance(files, dict) else zip(files, files, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
