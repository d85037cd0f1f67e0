"""Runs httpx over `http.client`, which takes about half the CPU of httpx's own transport."""

import contextlib
import http.client
import time
from collections import deque

import httpx

MAX_IDLE_SECONDS = 5


class PlainHttp(httpx.Client):
    """This client is for a server with no TLS and no proxy. Threads may share it."""

    def __init__(self) -> None:
        super().__init__(transport=_Transport(), trust_env=False)
        self._jar = _Cookies()

    @property  # type: ignore[misc]
    def cookies(self) -> httpx.Cookies:
        return self._jar


class _Cookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        if "set-cookie" in response.headers:  # Parsing is slow even without cookies.
            super().extract_cookies(response)


class _Transport(httpx.BaseTransport):
    """Sends requests over a pool of keep-alive connections."""

    def __init__(self) -> None:
        self._idle: deque[tuple[http.client.HTTPConnection, float]] = deque()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        connection = self._connection(request.url, request.extensions["timeout"]["read"])
        try:
            response = _exchange(connection, request)
        except BaseException:
            connection.close()  # Its reply may yet come, and must not be read as the next one's.
            raise
        if connection.sock:
            self._idle.append((connection, time.monotonic()))
        return response

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _connection(self, url: httpx.URL, timeout: float) -> http.client.HTTPConnection:
        """Reuse the most recent idle connection to the server, or else open a new one."""
        host, port = url.raw_host.decode(), url.port or http.client.HTTP_PORT
        with contextlib.suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                is_fresh = time.monotonic() - since < MAX_IDLE_SECONDS
                if is_fresh and (connection.host, connection.port) == (host, port):
                    connection.sock.settimeout(timeout)
                    return connection
                connection.close()
        connection = http.client.HTTPConnection(host, port, timeout)
        try:
            connection.connect()
        except TimeoutError as error:
            raise httpx.ConnectTimeout("timed out") from error
        except OSError as error:
            raise httpx.ConnectError(str(error)) from error
        return connection


def _exchange(connection: http.client.HTTPConnection, request: httpx.Request) -> httpx.Response:
    try:
        path = request.url.raw_path.decode()
        connection.putrequest(request.method, path, skip_host=True, skip_accept_encoding=True)
        for name, value in request.headers.raw:
            connection.putheader(name, value)
        # A server may refuse a large body and hang up before reading it. Its reply says why.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            connection.endheaders(request.content or None)
        with connection.getresponse() as reply:
            body = httpx.ByteStream(reply.read())
        return httpx.Response(reply.status, headers=reply.getheaders(), stream=body)
    except TimeoutError as error:
        raise httpx.ReadTimeout("timed out") from error
    except http.client.HTTPException as error:
        raise httpx.RemoteProtocolError(str(error)) from error
    except OSError as error:
        raise httpx.ReadError(str(error)) from error
