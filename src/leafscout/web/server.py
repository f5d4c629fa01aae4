"""Running the app with Uvicorn."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, ip_address
from typing import Any

import ifaddr
import segno
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from leafscout.diagnosis.model import load
from leafscout.errors import OutputError
from leafscout.web.api import create_app
from leafscout.web.middleware import get_mdns_name
from leafscout.web.uploads import Limits

logger = logging.getLogger(__name__)

_MAX_CONNECTIONS = 512
_READ_BYTES = 1 << 20


class _LargeReadProtocol(H11Protocol):
    """Reads four times asyncio's default at once, which saves a fifth of an upload's CPU time."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if hasattr(transport, "max_size"):  # not on Windows
            transport.max_size = _READ_BYTES
        super().connection_made(transport)


def serve(
    model: str | os.PathLike[str] | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    allowed_hosts: Collection[str] = (),
    *,
    cors_origins: Collection[str] = (),
    root_path: str = "",
    limits: Limits | None = None,
    thread_count: int | None = None,
    allow_adaptation: bool = True,
    allow_model_download: bool = False,
    log_level: str = "info",
    access_log: bool = True,
    shutdown_timeout_seconds: int = 8,
) -> None:
    """Serve the page and the API until interrupted. Port 0 takes any free port.

    `root_path` is the prefix that a reverse proxy strips. After SIGTERM, a request that takes
    longer than `shutdown_timeout_seconds` gets 503. The default is below Docker's 10 seconds.
    """
    app = create_app(
        load(model),
        limits,
        allowed_hosts,
        cors_origins=cors_origins,
        thread_count=thread_count,
        allow_adaptation=allow_adaptation,
        allow_model_download=allow_model_download,
    )
    config = uvicorn.Config(
        app,
        http=_LargeReadProtocol,
        ws="none",
        root_path=f"/{root_path.strip('/')}".rstrip("/"),
        log_config=_build_log_config(log_level.upper()),
        access_log=access_log,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=shutdown_timeout_seconds,
    )
    with _open_listener(host, port) as listener, suppress(KeyboardInterrupt):
        announce_addresses(*listener.getsockname()[:2])
        uvicorn.Server(config).run([listener])


def announce_addresses(host: str, port: int) -> None:
    """Log the URL for this computer. If `host` is not loopback, add those for phones."""
    address = ip_address(host)
    own_host = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
    logger.info("Leafscout is at http://%s:%d  (Ctrl+C stops it)", own_host, port)
    if address.is_loopback:
        return
    hosts = [own_host]
    if address.is_unspecified:
        # Older Android can't resolve an mDNS name, so IP addresses come first.
        hosts = [*(_find_lan_addresses() if address.version == 4 else []), get_mdns_name()]
    urls = [f"http://{lan_host}:{port}" for lan_host in hosts]
    logger.warning(
        "Anyone on your network can use it, with no password. On a phone, scan the code or open %s",
        " or ".join(urls),
    )
    segno.make_qr(urls[0]).terminal(sys.stderr, compact=True)


def _find_lan_addresses() -> list[str]:
    """Return this machine's IPv4 addresses. Wi-Fi ranges precede those of VPNs and containers."""
    addresses = [
        IPv4Address(ip.ip) for adapter in ifaddr.get_adapters() for ip in adapter.ips if ip.is_IPv4
    ]
    return sorted(
        (str(ip) for ip in addresses if not (ip.is_loopback or ip.is_link_local)),
        # iPhone hotspots use 172.20.10.0/28.
        key=lambda ip: (not ip.startswith(("192.168.", "172.20.10.")), not ip.startswith("10.")),
    )


def _build_log_config(level: str) -> dict[str, Any]:
    """The access log goes to standard output, and Uvicorn's other messages to standard error."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"timed": {"format": "%(asctime)s %(levelname)s %(message)s"}},
        "handlers": {
            name: {
                "class": "logging.StreamHandler",
                "formatter": "timed",
                "stream": f"ext://sys.{name}",
            }
            for name in ("stdout", "stderr")
        },
        "loggers": {
            "uvicorn.access": {"handlers": ["stdout"], "level": level, "propagate": False},
            # At INFO it only repeats that the server started.
            "uvicorn.error": {
                "handlers": ["stderr"],
                "level": "WARNING" if level == "INFO" else level,
                "propagate": False,
            },
            # It logs only malformed bodies, and their senders get the message.
            "python_multipart": {"level": "ERROR"},
        },
    }


def _open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_MAX_CONNECTIONS)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise OutputError(
            f"can't listen on {host}, port {port} ({reason}): choose another with --port or --host"
        ) from error
    # Connections inherit this. Without it, each small response waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
