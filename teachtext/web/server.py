"""The server of the search page: whom it answers, and how it explains errors. docs/page.md describes it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from teachtext.base.errors import InputError, MissingFeaturesError, TeachTextError
from teachtext.media.timeline import BadVideoError
from teachtext.search.video_files import NoVideoFileError
from teachtext.web.api import Api
from teachtext.web.shelf import NotReadyError, Shelf
from teachtext.web.videos import Videos

log = logging.getLogger(__name__)

LOOPBACK = ("localhost", "127.0.0.1", "::1")
MOST_HEADER_BYTES = 1 << 20  # The longest query, in the script that takes most bytes in an address, fits.
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
STATUSES = {NoVideoFileError: 404, InputError: 400, MissingFeaturesError: 409, NotReadyError: 503}


class Site:
    """`hosts` are the names that it answers to, besides those of loopback."""

    def __init__(self, shelf: Shelf, hosts: Sequence[str]) -> None:
        self.hosts = {*LOOPBACK, *(host.lower().strip("[]") for host in hosts)}
        self.app = app = Flask(__name__, static_folder="page", static_url_path="/page")
        app.before_request(self._guard)
        app.after_request(_with_headers)
        app.register_error_handler(Exception, _explain)
        app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
        Api(shelf).add_to(app)
        Videos(shelf).add_to(app)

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


@contextmanager
def listening(site: Site, host: str, port: int) -> Iterator[tuple[str, Callable[[], None]]]:
    """Give the page's address, and a function that answers until it is interrupted."""
    limits: dict[str, Any] = {"max_request_body_size": 1024, "max_request_header_size": MOST_HEADER_BYTES}
    try:
        server: Any = create_server(site.app, host=host, port=port, threads=8, **limits)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot listen on {host} port {port} ({error}). Choose another --port or --host.") from error
    try:
        # A name with several addresses gives a server that listens on each.
        address, port = (getattr(server, "effective_listen", ()) or [(server.effective_host, server.effective_port)])[0]
        if address not in LOOPBACK:
            log.warning("Whoever can reach this address can search and watch the videos: there is no password.")
        shown = "localhost" if address in ("0.0.0.0", "::") else host
        yield f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/", server.run
    finally:
        server.close()


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "private, no-cache")
    return response


def _explain(error: Exception) -> tuple[dict[str, str], int]:
    if isinstance(error, HTTPException):
        return {"error": error.description or error.name}, error.code or 500
    if isinstance(error, BadVideoError):
        return {"error": f"This video cannot be shown: {error}."}, 422
    if isinstance(error, TeachTextError):
        return {"error": str(error)}, next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 500)
    log.error("%s failed: %r", request.path, error)
    return {"error": "The server failed. Its terminal says why."}, 500
