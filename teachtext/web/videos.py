"""A video's file, and what is made from it. An address holds a key and never a path, so it can name no other file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from flask import Flask, Response, abort, request, url_for
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import FileWrapper

from teachtext.media.playback import PIECE_SECONDS, PIECE_TYPE, Footage, footage
from teachtext.search.video_files import NoVideoFileError, VideoFile
from teachtext.web import parameters
from teachtext.web.shelf import Shelf

THUMBNAIL_SIDE = 480
BLOCK_BYTES = 1 << 18
PIECE_FORMS = {"mp4": "video/mp4", "mpegts": "video/mp2t"}


class Videos:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    def add_to(self, app: Flask) -> None:
        app.add_url_rule("/videos/<key>", view_func=self.video)
        app.add_url_rule("/videos/<key>/file", view_func=self.file)
        app.add_url_rule("/videos/<key>/thumbnail", view_func=self.thumbnail)
        app.add_url_rule("/videos/<key>/pieces/<int:number>", view_func=self.piece)
        app.add_url_rule("/videos/<key>/hls/<int:number>.ts", view_func=self.piece, defaults={"form": "mpegts"})
        app.add_url_rule("/videos/<key>/hls/index.m3u8", view_func=self.playlist)

    def video(self, key: str) -> dict[str, Any]:
        with self._footage(key) as found:
            return {
                "duration": found.duration,
                "file": url_for("file", key=key) if found.direct_type else None,
                "pieces": {"url": f"{url_for('video', key=key)}/pieces/", "seconds": PIECE_SECONDS, "type": PIECE_TYPE},
                "hls": url_for("playlist", key=key),
            }

    def file(self, key: str) -> Response:
        file = self._find(key)
        with file.reading() as path:
            kind = footage(path).direct_type or "application/octet-stream"
        response = Response(FileWrapper(file.open(), BLOCK_BYTES), mimetype=kind, direct_passthrough=True)
        response.content_length = size = file.stamp[0]
        # The key is the only validator: by a date, a browser could keep another file's bytes.
        response.set_etag(key)
        try:
            response.make_conditional(request, accept_ranges=True, complete_length=size)
        except HTTPException:
            response.close()
            raise
        return response

    def thumbnail(self, key: str) -> Response:
        parameters.only("time")
        time = parameters.seconds("time")
        with self._footage(key) as found:
            return _lasting(found.thumbnail(time, THUMBNAIL_SIDE), "image/jpeg")

    def piece(self, key: str, number: int, form: Literal["mp4", "mpegts"] = "mp4") -> Response:
        with self._footage(key) as found:
            if number >= len(found.piece_lengths):
                abort(404, "The video ends before that piece.")
            return _lasting(found.piece(number, form), PIECE_FORMS[form])

    def playlist(self, key: str) -> Response:
        """The pieces as HLS (RFC 8216), for browsers without Media Source Extensions, such as Safari on an iPhone."""
        lines = ["#EXTM3U", "#EXT-X-VERSION:3", f"#EXT-X-TARGETDURATION:{PIECE_SECONDS}", "#EXT-X-PLAYLIST-TYPE:VOD"]
        with self._footage(key) as found:
            for number, length in enumerate(found.piece_lengths):
                lines += [f"#EXTINF:{length:.3f},", f"{number}.ts"]
        return _lasting("\n".join([*lines, "#EXT-X-ENDLIST", ""]).encode(), "application/vnd.apple.mpegurl")

    def _find(self, key: str) -> VideoFile:
        files = self.shelf.files()
        try:
            return files.find(key)
        except NoVideoFileError as error:
            if not (self.shelf.bundled and key in files.names and files.dataset.folders):
                raise
            raise NoVideoFileError(
                f"{files.names[key][0]} is not in the videos folder, or has changed since the bundle was exported. "
                "If the videos are elsewhere, start serve with --videos DIR."
            ) from error

    @contextmanager
    def _footage(self, key: str) -> Iterator[Footage]:
        """The block's answer counts only if the file had this key throughout."""
        with self._find(key).reading() as path:
            yield footage(path)


def _lasting(data: bytes, kind: str) -> Response:
    """Made from the bytes that have the address's key, so it stays right and a browser may keep it."""
    return Response(data, mimetype=kind, headers={"Cache-Control": "private, max-age=3600"})
