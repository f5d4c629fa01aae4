"""The server under load, beside `leafscout diagnose` on the same photos. Loopback only.

python benchmarks/serve_load.py DATA/fgvc8-fullres [--quick] [--model FILE]
"""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import psutil
from processes import LEAFSCOUT

from leafscout.images import find_images

CLIENT_COUNT = 16
BATCH_SIZE = 20
BOUNDARY = "leafscout-benchmark-7d1f0c"


def time_command(image_paths: list[str], options: list[str]) -> float:
    """Subtract the time for one image, since the server's startup is not counted either."""

    def time_run(paths: list[str]) -> float:
        start = time.perf_counter()
        command = [*LEAFSCOUT, "diagnose", *paths, "--format", "jsonl", *options]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    time_run(image_paths[:1])
    return time_run([*image_paths, image_paths[0]]) - time_run(image_paths[:1])


@contextmanager
def run_server(*options: str) -> Iterator[tuple[int, int]]:
    """Yield the port and process id of a new server."""
    serve = [*LEAFSCOUT, "serve", "--port", "0", "--no-access-log", *options]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[1]), server.pid
        finally:
            server.terminate()


def post_images(
    port: int, image_paths: list[str], batch_size: int = 1, route: str = "/api/diagnose"
) -> int:
    """Post `batch_size` images a request on one connection. Return the number of failures."""
    # The clients share the server's cores, so they use the lightest HTTP library.
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="photos"; filename="a"\r\n\r\n'
    tail = f"--{BOUNDARY}--"

    def generate_body(paths: list[str]) -> Iterator[bytes]:
        for path in paths:
            yield from (head.encode(), Path(path).read_bytes(), b"\r\n")
        yield tail.encode()

    failures = 0
    for start in range(0, len(image_paths), batch_size):
        paths = image_paths[start : start + batch_size]
        length = sum(len(head) + Path(path).stat().st_size + 2 for path in paths) + len(tail)
        headers = {
            "Content-Type": f"multipart/form-data; boundary={BOUNDARY}",
            "Content-Length": str(length),
        }
        connection.request("POST", route, generate_body(paths), headers)
        response = connection.getresponse()
        body = json.load(response)
        if response.status != 200:
            failures += len(paths)
            continue
        records = [body["record"]] if route == "/api/examine" else body
        failures += sum(record["status"] == "error" for record in records)
    return failures


def monitor_server(port: int, pid: int, done: threading.Event) -> tuple[list[float], int]:
    """Return the health check's latencies, and the server's largest resident size."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    seconds, peak = [], 0
    while not done.wait(0.1):
        start = time.perf_counter()
        connection.request("GET", "/api/health")
        connection.getresponse().read()
        seconds.append(time.perf_counter() - start)
        peak = max(peak, psutil.Process(pid).memory_info().rss)
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--quick", action="store_true", help="96 photos instead of 1,000")
    args = parser.parse_args()
    options = ["--model", args.model] if args.model else []
    image_paths = list(islice(cycle(find_images(args.data)), 96 if args.quick else 1000))
    for image_path in set(image_paths):  # so that neither side pays for the disk
        Path(image_path).read_bytes()
    command_rate = len(image_paths) / time_command(image_paths, options)

    with run_server(*options) as (port, pid):
        done = threading.Event()
        pool = ThreadPoolExecutor(CLIENT_COUNT + 1)
        try:
            post_images(port, image_paths[:1])
            monitor = pool.submit(monitor_server, port, pid, done)
            start = time.perf_counter()
            partitions = [image_paths[client::CLIENT_COUNT] for client in range(CLIENT_COUNT)]
            failures = sum(pool.map(lambda paths: post_images(port, paths), partitions))
            rate = len(image_paths) / (time.perf_counter() - start)
            done.set()
            health, peak = monitor.result()
            start = time.perf_counter()
            failures += post_images(port, image_paths, BATCH_SIZE)
            batch_rate = len(image_paths) / (time.perf_counter() - start)
        finally:
            done.set()

    print(f"{len(image_paths)} photos from {CLIENT_COUNT} clients: {failures} failures")
    print(f"server {rate:.1f}, command {command_rate:.1f} photos/s: {rate / command_rate:.0%}")
    print(f"{BATCH_SIZE} a request: {batch_rate:.1f} photos/s: {batch_rate / command_rate:.0%}")
    print(f"server's peak memory: {peak / 1e6:.0f} MB")
    median, worst = 1000 * statistics.median(health), 1000 * max(health)
    print(f"health check: median {median:.0f} ms, worst {worst:.0f} ms of {len(health)}")


if __name__ == "__main__":
    main()
