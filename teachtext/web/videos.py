"""A video's file, and what is made from it. An address holds a key and never a path, so it can name no other file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal
from urllib.parse import quote

from flask import Flask, Response, abort, request, url_for
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import FileWrapper

from teachtext.base.errors import InputError
from teachtext.base.kinds import kind_of
from teachtext.media.cut import cut
from teachtext.media.playback import PIECE_SECONDS, PIECE_TYPE, Footage, footage, still
from teachtext.search.cuts import cut_name
from teachtext.search.video_files import VideoFile
from teachtext.web import parameters
from teachtext.web.shelf import Shelf

THUMBNAIL_SIDE = 480
PICTURE_SIDE = 2048
MOST_CUT_SECONDS = 600
BLOCK_BYTES = 1 << 18
PIECE_FORMS = {"mp4": "video/mp4", "mpegts": "video/mp2t"}


class Videos:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

    def add_to(self, app: Flask) -> None:
        app.add_url_rule("/videos/<key>", view_func=self.video)
        app.add_url_rule("/videos/<key>/file", view_func=self.file)
        app.add_url_rule("/videos/<key>/thumbnail", "thumbnail", partial(self.picture, side=THUMBNAIL_SIDE))
        app.add_url_rule("/videos/<key>/picture", "picture", partial(self.picture, side=PICTURE_SIDE))
        app.add_url_rule("/videos/<key>/transcript", view_func=self.transcript)
        app.add_url_rule("/videos/<key>/cut", view_func=self.cut)
        app.add_url_rule("/videos/<key>/pieces/<int:number>", view_func=self.piece)
        app.add_url_rule("/videos/<key>/hls/<int:number>.ts", view_func=self.piece, defaults={"form": "mpegts"})
        app.add_url_rule("/videos/<key>/hls/index.m3u8", view_func=self.playlist)

    def video(self, key: str) -> dict[str, Any]:
        with self._find(key).reading() as path:
            name = self.shelf.files().names[key][0]
            about: dict[str, Any] = {
                "video": name,
                "kind": kind_of(name),
                "caption": self.shelf.library.caption(name),
                "cut": url_for("cut", key=key),
            }
            if about["kind"] == "photo":
                return {**about, "has_picture": True, "picture": url_for("picture", key=key)}
            found = footage(path)
            return {
                **about,
                "has_picture": found.has_picture,
                "duration": found.duration,
                "transcript": url_for("transcript", key=key),
                "file": url_for("file", key=key) if found.direct_type else None,
                "pieces": {"url": f"{url_for('video', key=key)}/pieces/", "seconds": PIECE_SECONDS, "type": PIECE_TYPE},
                "hls": url_for("playlist", key=key),
            }

    def file(self, key: str) -> Response:
        file = self._find(key)
        with file.reading() as path:
            kind = None if kind_of(path.name) == "photo" else footage(path).direct_type
        body = FileWrapper(file.open(), BLOCK_BYTES)
        response = Response(body, mimetype=kind or "application/octet-stream", direct_passthrough=True)
        response.content_length = size = file.stamp[0]
        # The key is the only validator: by a date, a browser could keep another file's bytes.
        response.set_etag(key)
        try:
            response.make_conditional(request, accept_ranges=True, complete_length=size)
        except HTTPException:
            response.close()
            raise
        return response

    def picture(self, key: str, side: int) -> Response:
        parameters.only("time")
        time = parameters.seconds("time")
        with self._find(key).reading() as path:
            return _lasting(still(path, time, side), "image/jpeg")

    def transcript(self, key: str) -> dict[str, Any]:
        name = self.shelf.names_of(key)[0]
        with self.shelf.searching:
            lines = self.shelf.library.transcript(name)
        fields = ("start", "end", "text", "source")
        return {"lines": [{field: getattr(line, field) for field in fields} for line in lines]}

    def cut(self, key: str) -> Response:
        """A moment as a file to save. A photo comes as it is."""
        parameters.only("start", "end")
        file, start, end = self._find(key), parameters.seconds("start"), parameters.seconds("end")
        if kind_of(file.path.name) == "photo":
            start = end = None
        elif start is None or end is None or end - start > MOST_CUT_SECONDS:
            raise InputError(f"Give a start and an end, at most {MOST_CUT_SECONDS} seconds apart.")
        name = cut_name(file.path.name, key, start, end)
        with TemporaryDirectory() as folder, file.reading() as path:
            cut(path, start or 0, end or 0, target := Path(folder, name))
            response = Response(target.read_bytes(), mimetype="application/octet-stream")
        response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(name)}"
        return response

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
        return self.shelf.files().find(key)

    @contextmanager
    def _footage(self, key: str) -> Iterator[Footage]:
        """The block's answer counts only if the file had this key throughout."""
        with self._find(key).reading() as path:
            yield footage(path)


def _lasting(data: bytes, kind: str) -> Response:
    """Made from the bytes that have the address's key, so it stays right and a browser may keep it."""
    return Response(data, mimetype=kind, headers={"Cache-Control": "private, max-age=3600"})
