"""Ways to reach the server."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager

from werkzeug.serving import make_server

from teachtext.web.server import Site


def client_of(workspace, source, videos=None, hosts=()):
    shelf = workspace._shelf(source, "cpu", [], videos)
    shelf.load()
    return Site(shelf, hosts).app.test_client()


@contextmanager
def in_a_thread(shelf):
    """The address of a server in this process, which spares the seconds that importing torch takes."""
    server = make_server("127.0.0.1", 0, Site(shelf, []).app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()


@contextmanager
def served(*arguments, **options):
    """The address of a real `teachtext serve`, which must end cleanly when it is told to."""
    command = [sys.executable, "-m", "teachtext", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+/", line)))
        finally:
            server.terminate()
            notes = server.stderr.read()
    assert (server.returncode, "Traceback" in notes) == (0, False), notes
