"""A viser server that only this machine's own page can talk to."""

import contextlib
import io
from typing import Any
from urllib.parse import urlsplit

import viser

LOOPBACK = ("127.0.0.1", "localhost", "::1")
POLICY_VIOLATION = 1008


class PrivateServer(viser.ViserServer):
    """Any page in a browser may open a socket to loopback, and viser would serve it, or share itself when asked."""

    def __init__(self, port: int) -> None:
        with contextlib.redirect_stdout(io.StringIO()):  # It prints a banner.
            super().__init__(host=LOOPBACK[0], port=port, verbose=False)
        self._websock_server.on_client_connect(self._turn_away_strangers)
        self.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)

    def request_share_url(self, verbose: bool = True) -> None:
        return None

    def stop(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            super().stop()

    async def _turn_away_strangers(self, client: Any) -> None:
        """This runs before anything is sent."""
        connection = self._websock_server._live_connections[client.client_id]
        headers = connection.request.headers if connection.request else {}
        host = headers.get("Host", "")
        if urlsplit(f"//{host}").hostname not in LOOPBACK or headers.get("Origin") != f"http://{host}":
            await connection.close(POLICY_VIOLATION, "Open the address that the command printed.")
