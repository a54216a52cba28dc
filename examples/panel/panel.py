"""A results panel that tells Lasthop when its results are really seen. See docs/guides/browser.md.

Run it with the LASTHOP_RECEIPT_SECRET that the service has, and its LASTHOP_READ_TOKEN if any.
"""

import argparse
import base64
import hmac
import html
import json
import os
import time
import urllib.request
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from typing import Any

SURFACE = "panel"
RECEIPT_LIFE_SECONDS = 24 * 3600
PAGE = Template(Path(__file__).with_name("panel.html").read_text())

# A real application has its own table of results, and shows each user only theirs.
NEWEST = f"""
    SELECT job_id, job_name, summary, thread, state,
        count(*) FILTER (state <> 'seen') OVER () AS unseen
    FROM jobs
    WHERE surface = '{SURFACE}' AND delivered_at IS NOT NULL
    ORDER BY state = 'seen', finished_at DESC LIMIT 8
"""


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def sign(claims: dict[str, Any], secret: str) -> str:
    """The same as PyJWT's `jwt.encode(claims, secret, "HS256")`."""
    parts = [{"alg": "HS256", "typ": "JWT"}, claims]
    signed = ".".join(encode(json.dumps(part, separators=(",", ":")).encode()) for part in parts)
    return f"{signed}.{encode(hmac.digest(secret.encode(), signed.encode(), 'sha256'))}"


def newest_results(lasthop: str) -> list[dict[str, Any]]:
    request = urllib.request.Request(f"{lasthop}/v1/sql", NEWEST.encode())
    if token := os.environ.get("LASTHOP_READ_TOKEN"):
        request.add_header("Authorization", f"Bearer {token}")
    with urllib.request.urlopen(request, timeout=60) as answer:
        return list(json.load(answer))


def item(result: dict[str, Any], secret: str) -> str:
    title = html.escape(result["job_name"] or "Result")
    content = f"<b>{title}</b> {html.escape(result['summary'] or result['job_id'])}"
    if result["state"] == "seen":
        return f"<li>{content}</li>"
    claims = {
        "job_id": result["job_id"],
        "surface": SURFACE,
        "thread": result["thread"],
        "exp": int(time.time()) + RECEIPT_LIFE_SECONDS,
    }
    return f'<li class="unseen" data-lasthop-receipt="{sign(claims, secret)}">{content}</li>'


def serve(lasthop: str, port: int, secret: str) -> None:
    class Panel(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path not in ("/", "/?open"):
                return self.send_error(HTTPStatus.NOT_FOUND)
            try:
                results = newest_results(lasthop)
            except OSError as error:
                return self.send_error(
                    HTTPStatus.BAD_GATEWAY,
                    explain=f"Cannot read {lasthop}: {error}. Check --url and LASTHOP_READ_TOKEN",
                )
            items = "\n".join(item(result, secret) for result in results)
            page = PAGE.substitute(
                lasthop=html.escape(lasthop),
                # "Show more" loads the page again, which would otherwise close the panel.
                open="open" if self.path == "/?open" else "",
                items=items or "<li>No results yet.</li>",
                unlisted=max(results[0]["unseen"] - len(results), 0) if results else 0,
            )
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(page.encode())

    with ThreadingHTTPServer(("127.0.0.1", port), Panel) as server:
        print(f"The panel is at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:19470", help="where Lasthop listens")
    parser.add_argument("--port", type=int, default=19480, help="the panel's own port")
    options = parser.parse_args()
    if not (secret := os.environ.get("LASTHOP_RECEIPT_SECRET")):
        parser.error("set LASTHOP_RECEIPT_SECRET to the secret that the service has")
    serve(options.url.rstrip("/"), options.port, secret)


if __name__ == "__main__":
    main()
