"""What the browser tests share. Their arguments: the console's URL, the secret, and the postrider program."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from playwright.sync_api import Locator, Page, expect, sync_playwright

URL, SECRET, PROGRAM = sys.argv[1:4]
DEADLINE_SECONDS = 60
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
NGINX = """daemon off; pid pid; error_log stderr; events {}
http {
  access_log off; proxy_buffering off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen 127.0.0.1:PORT ssl; ssl_certificate crt; ssl_certificate_key key;
    location /ops/postrider/ { proxy_pass CONSOLE; proxy_set_header Host $http_host; }
  }
}"""
database = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def sql(statement: str) -> object:
    """The first value of its answer, if it has one."""
    cursor = database.execute(statement)
    row = cursor.fetchone() if cursor.description else None
    return row[0] if row else None


def count(rows: str) -> int:
    return sql(f"select count(*) from postrider.{rows}")


def until(rows: str, wanted: int) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while (found := count(rows)) != wanted:
        assert time.monotonic() < deadline, f"{rows}: {found}, not {wanted}"
        time.sleep(0.05)


def postrider(arguments: str) -> dict:
    command = [PROGRAM, *shlex.split(arguments), "--json"]
    ran = subprocess.run(command, capture_output=True, timeout=DEADLINE_SECONDS, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def task_page(kind: str) -> str:
    return "tasks/" + str(sql(f"select id from postrider.tasks where kind = '{kind}' order by id"))


def add(kind: str, tasks: int, more: str = "") -> None:
    sql(f"select postrider.enqueue('{kind}' {more}) from generate_series(1, {tasks})")


def add_dead(kind: str, tasks: int, error: str = "'down'", code: str = "null", more: str = "") -> None:
    """In one transaction, so that no worker gets to them."""
    with database.transaction():
        add(kind, tasks, more)
        sql(f"""set local search_path = postrider;
            select _archive(array(select _new_transition(ctid, 'dead', error_code => {code}, error => {error})
                from _live where kind = '{kind}'))""")


@contextmanager
def running(command: list[str], **options: object) -> Iterator[None]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def fleet(handlers: str) -> Iterator[None]:
    quiet = [PROGRAM, "--log", "off"]
    with running([*quiet, "relay", "--sweep-interval", "200ms"]), running([*quiet, "work", *shlex.split(handlers)]):
        until("_worker", 1)
        yield


@contextmanager
def tls_proxy() -> Iterator[str]:
    """nginx, which ends TLS and takes the path prefix off. It inherits its socket, so its port is free."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        port, console = listener.getsockname()[1], URL.removesuffix("ops/postrider/")
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out crt"
        subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True, timeout=DEADLINE_SECONDS)
        Path(folder, "conf").write_text(NGINX.replace("PORT", str(port)).replace("CONSOLE", console))
        listener.setblocking(False)
        variables = {**os.environ, "NGINX": f"{listener.fileno()};"}
        with running(
            ["nginx", "-e", "stderr", "-p", folder, "-c", "conf"], env=variables, pass_fds=[listener.fileno()]
        ):
            yield f"https://127.0.0.1:{port}/ops/postrider/"


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def open_dialog(within: Page | Locator, name: str) -> Locator:
    page = within if isinstance(within, Page) else within.page
    page.wait_for_load_state()
    button(within, name).click()
    return page.get_by_role("dialog")


def fill(within: Page | Locator, **values: str) -> None:
    for label, text in values.items():
        within.locator(f"label:has(> span:text-is('{label.replace('_', ' ')}')) [name]").fill(text)


def row(page: Page, text: str) -> Locator:
    return page.locator("tbody tr", has_text=text)


def run(*cases: Callable[[Page], None], url: str = URL) -> None:
    """Each case gets a browser context of its own. No script may fail, and no request may go elsewhere."""
    expect.set_options(timeout=1000 * DEADLINE_SECONDS)
    problems: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for case in cases:
            credentials = {"username": "operator", "password": SECRET}
            context = browser.new_context(base_url=url, http_credentials=credentials, ignore_https_errors=True)
            page = context.new_page()
            page.set_default_timeout(1000 * DEADLINE_SECONDS)
            page.on("console", lambda note: problems.extend([note.text] * ("Content Security Policy" in note.text)))
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on("request", lambda request: problems.extend([request.url] * (not request.url.startswith(url))))
            case(page)
            context.close()
    assert not problems, problems
