"""Keep one broken TLS connection from breaking the others.

After a broken pipe, Python leaves the error in OpenSSL's queue for that thread, and the next read of any other
connection fails with it (a known fault of CPython 3.13 to 3.15). So a lost worker would cut off the whole cluster.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest.mock import patch

from tornado.iostream import SSLIOStream


@contextmanager
def independent_connections() -> Iterator[None]:
    """Empty the queue whenever one of Dask's connections closes."""
    close = SSLIOStream.close_fd

    def close_and_forget_errors(stream: SSLIOStream) -> None:
        close(stream)
        with suppress(ssl.SSLError):  # Python has no call to empty the queue, but does so on this failure.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")

    with patch.object(SSLIOStream, "close_fd", close_and_forget_errors):
        yield
