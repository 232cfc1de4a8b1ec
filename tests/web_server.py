"""A plain web server on loopback, which serves no ranges and can hang up half way."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebServer:
    def __init__(self):
        self.files = {}  # by path, without the query
        self.broken = set()  # the paths whose transfers break
        self.requests = []  # each one's target and Authorization header
        web = self

        class Handler(BaseHTTPRequestHandler):
            def do_HEAD(self):
                web.requests.append((self.path, self.headers["Authorization"]))
                self.name = self.path.partition("?")[0]
                content = web.files.get(self.name, b"")
                self.send_response(403 if "secret" in self.name else 200 if content else 404)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                return content

            def do_GET(self):
                content = self.do_HEAD()
                # The half ends with a whole line, so that only its length gives it away.
                end = content.find(b"\n", len(content) // 2) + 1 if self.name in web.broken else None
                self.wfile.write(content[:end])

            def do_PUT(self):
                name = self.path.partition("?")[0]
                if name not in web.broken:
                    web.files[name] = self.rfile.read(int(self.headers["Content-Length"]))
                    self.send_response(201)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client may hang up too
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
