import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security
from tornado.iostream import SSLIOStream, StreamClosedError

from teachtext.cluster.tls import independent_connections


def connection(security):
    """A stream as Dask has them, and the blocking socket at its other end."""
    near, far = socket.socketpair()
    with ThreadPoolExecutor() as threads:
        accepted = threads.submit(security.get_listen_args("scheduler")["ssl_context"].wrap_socket, far, True)
        near = security.get_connection_args("client")["ssl_context"].wrap_socket(near)
    return SSLIOStream(near), accepted.result()


def test_a_lost_peer_leaves_other_connections_open():
    async def lose_one():
        security = Security.temporary()
        (lost, lost_peer), (kept, kept_peer) = connection(security), connection(security)
        await asyncio.gather(lost.wait_for_handshake(), kept.wait_for_handshake())
        lost_peer.close()
        with pytest.raises(StreamClosedError):
            await lost.read_bytes(1)
        with kept_peer:
            reading = kept.read_bytes(5)
            kept_peer.send(b"alive")
            return await reading

    with independent_connections():
        assert asyncio.run(lose_one()) == b"alive"
