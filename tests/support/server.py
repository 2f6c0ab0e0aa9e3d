"""A model server on loopback, scripted by a function of the request."""

import contextlib
import json
import socket
import socketserver
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any


@dataclass
class Received:
    path: str
    headers: Any  # Looked up without regard to case; a missing name gives None.
    body: bytes
    port: int  # The client's, which tells its connections apart.

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """`body` is JSON data, bytes, or an iterator (or a list) of bytes to send as chunks."""

    body: Any
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Pieces of bytes to write as they are, status line included. The connection is then closed."""

    pieces: Any = ()


def sse(*events):
    """A streamed response, one chunk for each event. A str goes as it is, such as "[DONE]"."""
    data = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return Response([f"data: {text}\n\n".encode() for text in data], headers={"Content-Type": "text/event-stream"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Received(self.path, self.headers, body, self.client_address[1])
        self.server.requests.append(request)
        response = self.server.handler(request)
        if isinstance(response, Raw):
            self.close_connection = True
            for piece in response.pieces:
                self.wfile.write(piece)
        else:
            self._send(response if isinstance(response, Response) else Response(response))

    def _send(self, response):
        body = response.body
        if isinstance(body, dict) or (isinstance(body, list) and body and not isinstance(body[0], bytes)):
            body = json.dumps(body).encode()
        if isinstance(body, bytes):
            headers = {"content-type": "application/json", "content-length": len(body)}
        else:
            headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self.send_response_only(response.status)
        for name, value in (headers | {name.lower(): value for name, value in response.headers.items()}).items():
            self.send_header(name, value)
        self.end_headers()
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        for chunk in filter(None, body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, handler, tls=None, handler_class=_Handler):
        super().__init__(("127.0.0.1", 0), handler_class)
        self.handler, self.tls = handler, tls
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.requests = []
        self.connections = set()  # Those that are open now.
        self.errors = []
        self._stopping = False

    def finish_request(self, connection, address):
        try:
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            self.connections.add(connection)
            super().finish_request(connection, address)
        except OSError:
            pass  # The client hung up, as many tests mean it to.
        except Exception as error:
            self.errors.append(error)
        finally:
            self.connections.discard(connection)
            connection.close()

    def hang_up(self):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _accept(self):
        while not self._stopping:
            self.handle_request()

    def __enter__(self):
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        socket.create_connection(self.server_address).close()  # Wakes the thread that accepts.
        self._thread.join()
        self.hang_up()
        self.server_close()
        if self.errors:
            raise self.errors[0]


def serve(handler, tls=None):
    """`with serve(handler) as server:`. What the handler raises is raised again when the block ends."""
    return Server(handler, tls)


def eventually(condition, seconds=5):
    """Whether the condition comes to hold, for what another thread has yet to notice."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()
