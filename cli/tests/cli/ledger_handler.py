"""An HTTP handler that books a row with `postrider.complete`, and is killed or frozen on the way."""

import os
import signal
import socketserver
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import psycopg
from standardwebhooks import Webhook

MOMENTS = ["before complete", "before commit", "after commit"]
FAULTS = [(fault, moment) for fault in ["kill", "freeze", "error"] for moment in MOMENTS]
FROZEN_SECONDS = 3


def suffer(number: int, attempt: int, moment: str) -> None:
    """Nine tasks of every hundred have a fault in their first attempt."""
    if attempt > 1 or number % 100 >= len(FAULTS) or FAULTS[number % 100][1] != moment:
        return
    fault, process = FAULTS[number % 100][0], os.getpid()
    if fault == "error":
        raise RuntimeError("a planted error")
    if fault == "freeze" and os.fork() == 0:
        time.sleep(FROZEN_SECONDS)
        os.kill(process, signal.SIGCONT)
        os._exit(0)
    os.kill(process, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        number = Webhook(os.environ["SECRET"]).verify(body, dict(self.headers.items()))["n"]
        attempt, status = int(self.headers["Postrider-Attempt"]), 204
        try:
            with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
                connection.execute("insert into ledger values (%s, %s)", [number, attempt])
                suffer(number, attempt, "before complete")
                connection.execute(
                    "select postrider.complete(%s, to_jsonb(%s))", [self.headers["Postrider-Attempt-Id"], number]
                )
                suffer(number, attempt, "before commit")
            suffer(number, attempt, "after commit")
        except (psycopg.Error, RuntimeError) as error:
            print(error, file=sys.stderr, flush=True)
            status = 500
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Server(socketserver.ForkingMixIn, HTTPServer):
    request_queue_size = 64


server = Server(("127.0.0.1", 0), Handler)
print(f"port={server.server_port} ready", file=sys.stderr, flush=True)
server.serve_forever()
