"""The web page and its JSON endpoint. docs/page.md describes them."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request, url_for
from waitress.server import create_server
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import FileWrapper

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError, MissingFeaturesError, TeachTextError
from teachtext.datasets.dataset import Dataset
from teachtext.media.playback import PIECE_SECONDS, PIECE_TYPE, Footage, footage
from teachtext.media.timeline import BadVideoError
from teachtext.search.library import Library
from teachtext.search.queries import checked_query
from teachtext.search.video_files import NoVideoFileError, VideoFiles

log = logging.getLogger(__name__)

LOOPBACK = ("localhost", "127.0.0.1", "::1")
MOST_RESULTS = 1000
THUMBNAIL_SIDE = 480
BLOCK_BYTES = 1 << 18
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class _Lookup:
    """A dataset's files and captions. An address holds a key and never a path, so it can name no other file."""

    files: VideoFiles

    @cached_property
    def captions(self) -> dict[str, str]:
        return {caption.video: caption.text for caption in reversed(self.files.dataset.captions)}


class Site:
    """`runs` are the runs to offer, or none for all of the dataset's. `videos` replaces the dataset's folder."""

    def __init__(self, library: Library, runs: Sequence[str], hosts: Sequence[str], videos: Path | None) -> None:
        self.library, self.chosen, self.videos = library, runs, videos
        self.hosts = {*LOOPBACK, *(host.lower().strip("[]") for host in hosts)}
        self._searching = threading.Lock()  # Two threads must not load a model or use a tokenizer at once.
        self._lookup = _Lookup(VideoFiles(library.dataset(), library.fingerprints, videos))
        self.app = app = Flask(__name__, static_folder="page", static_url_path="/page")
        app.before_request(self._guard)
        app.after_request(_with_headers)
        app.register_error_handler(Exception, _explain)
        app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
        app.add_url_rule("/api/about", view_func=self.about)
        app.add_url_rule("/api/search", view_func=self.search)
        app.add_url_rule("/videos/<key>", view_func=self.video)
        app.add_url_rule("/videos/<key>/file", view_func=self.file)
        app.add_url_rule("/videos/<key>/thumbnail", view_func=self.thumbnail)
        app.add_url_rule("/videos/<key>/pieces/<int:number>", view_func=self.piece)

    def runs(self) -> list[str | None]:
        """The first is the default."""
        return [*self.chosen] or self.library.runs()

    def about(self) -> dict[str, Any]:
        dataset = self.library.dataset()
        return {"dataset": dataset.name, "videos": len(dataset.videos), "runs": self.runs()}

    @explain_gpu_memory()
    def search(self) -> dict[str, Any]:
        query, top = checked_query(request.args.get("q", "")), request.args.get("top", "10")
        if not (top.isdecimal() and len(top) < 9 and 1 <= int(top) <= MOST_RESULTS):
            raise InputError(f"top is {top[:20]!r}. Ask for 1 to {MOST_RESULTS} results.")
        with self._searching:
            runs = self.runs()
            run = request.args["run"] or None if "run" in request.args else runs[0]
            if run not in runs:
                abort(404, f"There is no run {run or ''!r} here. Reload the page, or see /api/about for the runs.")
            searcher = self.library.searcher(run)
            (answer,) = searcher.search([query], int(top), _switch("qb_norm"), _switch("windows"))
        lookup = self._looked_up(searcher.dataset)
        for result in answer["results"]:
            key = result["key"]
            result["caption"] = lookup.captions.get(result["video"])
            result["thumbnail"] = url_for("thumbnail", key=key, time=result["time"])
            result["playback"] = url_for("video", key=key)
        lookup.files.mark_stale(answer["results"])
        return {**answer, "run": run, "left_out": len(searcher.index.left_out)}

    def video(self, key: str) -> dict[str, Any]:
        with self._footage(key) as found:
            return {
                "duration": found.duration,
                "file": url_for("file", key=key) if found.direct_type else None,
                "pieces": {"url": f"{url_for('video', key=key)}/pieces/", "seconds": PIECE_SECONDS, "type": PIECE_TYPE},
            }

    def file(self, key: str) -> Response:
        file = self._files().find(key)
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
        time = request.args.get("time", type=float)
        if time is not None and not 0 <= time < 1e6:
            raise InputError(f"time is {time}. Give the seconds from the video's start.")
        with self._footage(key) as found:
            return _lasting(found.thumbnail(time, THUMBNAIL_SIDE), "image/jpeg")

    def piece(self, key: str, number: int) -> Response:
        with self._footage(key) as found:
            if number >= max(1, math.ceil(found.duration / PIECE_SECONDS)):
                abort(404, "The video ends before that piece.")
            return _lasting(found.piece(number), "video/mp4")

    def _looked_up(self, dataset: Dataset) -> _Lookup:
        if (lookup := self._lookup).files.dataset is not dataset:
            lookup = self._lookup = _Lookup(VideoFiles(dataset, self.library.fingerprints, self.videos))
        return lookup

    def _files(self) -> VideoFiles:
        return self._looked_up(self.library.dataset()).files

    @contextmanager
    def _footage(self, key: str) -> Iterator[Footage]:
        """The block's answer counts only if the file had this key throughout."""
        with self._files().find(key).reading() as path:
            yield footage(path)

    def _guard(self) -> None:
        """Keep other sites' pages out, whether they point their own name at this address or call it directly."""
        try:
            host = urlsplit(f"//{request.headers.get('Host', '')}").hostname
        except ValueError:
            host = None
        if host not in self.hosts:
            abort(403, f"This server does not answer to the name {host!r}. Start it with --allow-host NAME.")
        if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and request.path != "/":
            abort(403, "This server does not answer other sites' pages.")


def serve(site: Site, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Answer until interrupted. `ready` gets the page's address once the default run can be searched."""
    try:
        server: Any = create_server(site.app, host=host, port=port, threads=8, max_request_body_size=1024)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot listen on {host} port {port} ({error}). Choose another --port or --host.") from error
    try:
        for run in reversed(site.chosen or site.runs()[:1]):
            site.library.searcher(run).retriever.encode_text("ready")
        # A name with several addresses gives a server that listens on each.
        address, port = (getattr(server, "effective_listen", ()) or [(server.effective_host, server.effective_port)])[0]
        if address not in LOOPBACK:
            log.warning("Whoever can reach this address can search and watch the videos: there is no password.")
        shown = "localhost" if address in ("0.0.0.0", "::") else host
        ready(f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/")
        server.run()
    finally:
        server.close()


def _switch(name: str) -> bool:
    if (value := request.args.get(name, "true").lower()) not in ("true", "false", "1", "0"):
        raise InputError(f"{name} is {value[:20]!r}. Use true or false.")
    return value in ("true", "1")


def _lasting(data: bytes, kind: str) -> Response:
    """Made from the bytes that have the address's key, so it stays right and a browser may keep it."""
    return Response(data, mimetype=kind, headers={"Cache-Control": "private, max-age=3600"})


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "private, no-cache")
    return response


def _explain(error: Exception) -> tuple[dict[str, str], int]:
    if isinstance(error, HTTPException):
        return {"error": error.description or error.name}, error.code or 500
    if isinstance(error, NoVideoFileError):
        return {"error": str(error)}, 404
    if isinstance(error, BadVideoError):
        return {"error": f"This video cannot be shown: {error}."}, 422
    if isinstance(error, TeachTextError):
        status = 400 if isinstance(error, InputError) else 409 if isinstance(error, MissingFeaturesError) else 500
        return {"error": str(error)}, status
    log.error("%s failed: %r", request.path, error)
    return {"error": "The server failed. Its terminal says why."}, 500
