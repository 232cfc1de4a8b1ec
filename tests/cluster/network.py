"""What stands between a server and its services: a link that can fail, and gateways."""

import http.client
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc


class Link:
    """Forwards TCP to a loopback port."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.reply_bytes = float("inf")  # the link breaks once this many have come back
        self.bytes_per_second = float("inf")  # towards the port, over all connections
        self._wire = threading.Lock()
        self._sockets = []
        self._broken = False
        self._flowing = threading.Event()
        self._flowing.set()

    def cut(self):
        """Connections are closed, and so are new ones."""
        self._broken = True
        while self._sockets:
            _hang_up(self._sockets.pop())

    def stall(self):
        """Connections stay open, and nothing arrives."""
        self._flowing.clear()

    def mend(self):
        self._broken = False
        self._flowing.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._flowing.set()
        self.cut()
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, is_reply):
        with source, suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(2**16)) and self._flowing.wait():
                self.reply_bytes -= len(data) * is_reply
                if self._broken or self.reply_bytes < 0:
                    break
                if not is_reply:
                    with self._wire:
                        time.sleep(len(data) / self.bytes_per_second)
                sink.sendall(data)
        _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def s3_answering(port):
    """Forwards to an S3 server, unless `refusal(method)` gives a status and an error code to answer with."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if refusal := gateway.refusal(self.command):
                status = refusal[0]
                headers = {}
                reply = f'<?xml version="1.0"?>\n<Error><Code>{refusal[1]}</Code></Error>'.encode()
            else:
                with closing(http.client.HTTPConnection("127.0.0.1", port)) as s3:
                    s3.request(self.command, self.path, body, dict(self.headers))
                    response = s3.getresponse()
                    status = response.status
                    reply = response.read()
                    headers = {name: response.headers[name] for name in ("etag", "last-modified")}
            self.send_response_only(status)
            for name, value in (headers | {"content-length": str(len(reply))}).items():
                if value:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_PUT = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as gateway:
        gateway.url = f"http://127.0.0.1:{gateway.server_port}"
        gateway.refusal = lambda method: None
        threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield gateway
        finally:
            gateway.shutdown()


@contextmanager
def temporal_gateway(temporal, authority, api_key):
    """Temporal's development server has no TLS. This address asks for a client certificate and an API key."""

    class Forwarder(grpc.GenericRpcHandler):
        def service(self, details):
            def forward(request, context):
                if ("authorization", f"Bearer {api_key}") not in context.invocation_metadata():
                    context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong API key")
                call = channel.unary_unary(details.method).future(request, min(context.time_remaining(), 90))
                context.add_callback(call.cancel)
                if call.code() != grpc.StatusCode.OK:
                    context.abort(call.code(), call.details())
                return call.result()

            return grpc.unary_unary_rpc_method_handler(forward)

    cert, key = (file.read_bytes() for file in authority.issue("temporal"))
    credentials = grpc.ssl_server_credentials([(key, cert)], authority.file.read_bytes(), True)
    with temporal.channel() as channel, ThreadPoolExecutor(32) as threads:
        server = grpc.server(threads, [Forwarder()])
        port = server.add_secure_port("127.0.0.1:0", credentials)
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(0).wait()
