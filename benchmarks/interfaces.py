"""The time and memory of every command and API, beside the rate of decoding alone.

    python benchmarks/interfaces.py DATA [--count N] [--tables images ...] [--rows survey ...]

The decode limit is the rate of Pillow's cheapest decode on two threads. Use an idle machine.
`download` is bound by the network and is not timed. `every_study.py` times `study`, and `phone.py`
the browser.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from PIL import Image
from processes import LEAFSCOUT, Cost, print_header, print_row, run_process
from workloads import FORMATS, Workloads, call_in_subprocess

PYTHON_API = "import sys, leafscout; sum(1 for _ in leafscout.load().diagnose(sys.argv[1]))"
UPLOAD_COUNT = 20
OUTPUT = "output"  # relative to the scratch directory
IMAGE_COMMANDS = {
    "Python API": [sys.executable, "-c", PYTHON_API],
    "diagnose": [*LEAFSCOUT, "diagnose"],
    "diagnose --format csv": [*LEAFSCOUT, "diagnose", "--format", "csv"],
    "diagnose --heatmaps": [*LEAFSCOUT, "diagnose", "--heatmaps", OUTPUT],
    "survey": [*LEAFSCOUT, "survey", "--out", OUTPUT],
    "measure": [*LEAFSCOUT, "measure"],
    "segment": [*LEAFSCOUT, "segment", "--out", OUTPUT],
}
# The page sends one image a request to /api/examine, four at a time.
ROUTES = {
    "/api/diagnose": (UPLOAD_COUNT, 1),
    "/api/measure": (UPLOAD_COUNT, 1),
    "/api/examine": (1, 4),
}
DATASET_COMMANDS = {
    "audit": ["audit"],
    "evaluate": ["evaluate", "--split", "all"],
    "adapt": ["adapt", "--out", f"{OUTPUT}/adapted.onnx"],
    "train --epochs 1": ["train", "--epochs", "1", "--out", OUTPUT],
}


def time_command(command, workloads, *inputs):
    """Run `command` with an empty output directory and pixel cache."""
    cache = workloads.scratch / "cache"
    environment = os.environ | {"LEAFSCOUT_CACHE": str(cache)}
    cost = run_process([*command, *inputs], cwd=workloads.scratch, env=environment)
    for directory in (cache, workloads.scratch / OUTPUT):
        shutil.rmtree(directory, ignore_errors=True)
    return cost


def time_uploads(route, directory):
    """The server has started and answered one request before the timing begins."""
    import psutil
    from serve_load import post_images, run_server

    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    batch_size, client_count = ROUTES[route]
    partitions = [paths[client::client_count] for client in range(client_count)]
    with run_server() as (port, pid), ThreadPoolExecutor(client_count) as pool:
        post_images(port, paths[:1], 1, route)
        start = time.perf_counter()
        if any(pool.map(lambda part: post_images(port, part, batch_size, route), partitions)):
            sys.exit(f"an upload to {route} failed")
        seconds = time.perf_counter() - start
        return Cost(seconds, psutil.Process(pid).memory_info().rss / 1e6, "")


def list_image_timers(options, workloads):
    """Return, by name, the functions that time an interface on a directory of images."""
    timers = {
        name: partial(time_command, command, workloads) for name, command in IMAGE_COMMANDS.items()
    }
    timers |= {route: partial(call_in_subprocess, time_uploads, route) for route in ROUTES}
    return select_rows(timers, options)


def select_rows(rows, options):
    return [(name, row) for name, row in rows.items() if not options.rows or name in options.rows]


def measure_decode_limit(directory):
    def decode_image(path):
        with Image.open(path) as image:
            image.draft(None, (256, 256))
            image.load()

    paths, start = list(directory.rglob("*.jpg")), time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(decode_image, paths))
    return len(paths) / (time.perf_counter() - start)


def report_images(options, workloads):
    single, many = (workloads.copy_set("fgvc8-fullres", count) for count in (1, options.count))
    large = workloads.copy_format("108 MP JPEG", 1)
    limit = call_in_subprocess(measure_decode_limit, many)
    print(f"\nThe decode limit on {options.count:,} full-size JPEGs is {limit:.0f} photos/s.")
    print_header("interface", "one photo, s", "108 MP, s", "photos/s", "of the limit", "MB")
    for name, time_interface in list_image_timers(options, workloads):
        latencies = [f"{time_interface(directory).seconds:.2f}" for directory in (single, large)]
        seconds, megabytes, _ = time_interface(many)
        rate = options.count / seconds
        print_row(f"`{name}`", *latencies, f"{rate:.0f}", f"{rate / limit:.0%}", f"{megabytes:.0f}")


def report_tenfold(options, workloads):
    directory = workloads.copy_set("fgvc8", 10 * options.count)
    print_header(f"{10 * options.count:,} photos of 256 px", "photos/s", "MB")
    for name, time_interface in list_image_timers(options, workloads):
        seconds, megabytes, _ = time_interface(directory)
        print_row(f"`{name}`", f"{10 * options.count / seconds:.0f}", f"{megabytes:.0f}")


def report_formats(options, workloads):
    print_header(f"{UPLOAD_COUNT} photos", "`diagnose`, photos/s", "one HTTP request, photos/s")
    for name in list(FORMATS)[:-1]:
        directory = workloads.copy_format(name, UPLOAD_COUNT)
        costs = (
            time_command(IMAGE_COMMANDS["diagnose"], workloads, directory),
            call_in_subprocess(time_uploads, "/api/diagnose", directory),
        )
        print_row(name, *(f"{UPLOAD_COUNT / cost.seconds:.1f}" for cost in costs))


def report_datasets(options, workloads):
    counts = options.count // 10, options.count, 10 * options.count
    tables = [workloads.write_label_table(count) for count in counts]
    print_header("labelled photos of 256 px", *(f"{count:,}" for count in counts))
    for name, arguments in select_rows(DATASET_COMMANDS, options):
        costs = [time_command([*LEAFSCOUT, *arguments], workloads, table) for table in tables]
        print_row(f"`{name}`", *map(format_cost, costs))


def report_exports(options, workloads):
    print_header("command", "cost")
    for option in ("--onnx", "--web"):
        cost = run_process([*LEAFSCOUT, "export", option, OUTPUT], cwd=workloads.scratch)
        shutil.rmtree(workloads.scratch / OUTPUT)
        print_row(f"`export {option}`", format_cost(cost))


def format_cost(cost):
    return f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB"


TABLES = {
    "images": report_images,
    "formats": report_formats,
    "tenfold": report_tenfold,
    "datasets": report_datasets,
    "exports": report_exports,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="the usual number of photos")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--rows", nargs="+", choices=[*IMAGE_COMMANDS, *ROUTES, *DATASET_COMMANDS])
    parser.add_argument("--scratch", type=Path, help="keep the generated inputs in this directory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        workloads = Workloads(options.data, options.scratch or Path(name))
        for table in options.tables:
            TABLES[table](options, workloads)


if __name__ == "__main__":
    main()
