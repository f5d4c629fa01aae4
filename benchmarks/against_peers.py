"""Leafscout and its peers, timed side by side in one run.

    python benchmarks/against_peers.py DATA --peer-python PYTHON [--rows diagnose seven ...]

PYTHON belongs to an environment with Ultralytics. Run this on an idle machine.
"""

import argparse
import os
import tempfile
from functools import cache
from pathlib import Path

from processes import LEAFSCOUT, print_header, print_row, run_median, run_process
from workloads import Workloads

PEER_DIAGNOSIS_SCRIPT = """
import sys
from ultralytics import YOLO
for result in YOLO("yolo11n-cls.yaml").predict(sys.argv[1], stream=True, verbose=False):
    print(result.path, result.probs.top1)
"""
PEER_TRAINING_SCRIPT = """
import sys, time
from ultralytics import YOLO
model, timestamps = YOLO("yolo11n-cls.yaml"), []
for event in ("on_train_epoch_start", "on_train_epoch_end"):
    model.add_callback(event, lambda _: timestamps.append(time.perf_counter()))
model.train(data=sys.argv[1], epochs=2, val=False, plots=False, pretrained=False, device="cpu")
print("\\n", timestamps[3] - timestamps[2])
"""
FGVC8_TRAINING_IMAGE_COUNT = 13_785


def run_peer(options, script, argument, repeats=1):
    environment = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(options.scratch)}
    command = [options.peer_python, "-c", script, argument]
    return run_median(command, repeats, env=environment, cwd=options.scratch)


def time_diagnosis(options):
    directory = Workloads(options.data, options.scratch).copy_set("fgvc8-fullres", options.count)
    paths = sorted(directory.rglob("*.jpg"))
    ours = run_median([*LEAFSCOUT, "diagnose", paths[0]], 7)
    theirs = run_peer(options, PEER_DIAGNOSIS_SCRIPT, paths[0], 3)
    costs = (f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in (ours, theirs))
    print_row("One photo from a cold start", *costs, f"{theirs.seconds / ours.seconds:.1f}×")
    ours = run_median([*LEAFSCOUT, "diagnose", directory], 3)
    theirs = run_peer(options, PEER_DIAGNOSIS_SCRIPT, directory / "**" / "*.jpg")
    rates = (f"{len(paths) / cost.seconds:.1f} photos/s" for cost in (ours, theirs))
    print_row(f"{len(paths):,} full-size photos", *rates, f"{theirs.seconds / ours.seconds:.1f}×")


def time_training_on_originals(options):
    """Second epochs, without validation for the peer and with it for us."""
    from lesion_boxes import read_manifest_rows

    from leafscout.training import load_recipe, train

    source, dataset_root = options.data / "fgvc8-fullres", options.scratch / "originals"
    for index, entry in enumerate(read_manifest_rows(source, "train")):
        directory = dataset_root / ("train" if index % 10 else "val") / entry["labels"].split()[0]
        directory.mkdir(parents=True, exist_ok=True)
        (directory / Path(entry["image"]).name).symlink_to(source / entry["image"])
    count = len(list(dataset_root.glob("train/*/*")))
    theirs = count / float(run_peer(options, PEER_TRAINING_SCRIPT, dataset_root).output.split()[-1])
    # At the peer's size, as the default recipe passes through smaller and larger ones.
    recipe = load_recipe("fast").apply_changes({"epochs": 2, "train_sizes": [224]})
    history = train([dataset_root], options.scratch / "originals-run", recipe).history
    ours = count / history["network"][1]["seconds"]
    rates = (f"{rate:.1f} photos/s" for rate in (ours, theirs))
    print_row("Training on full-size originals", *rates, f"{ours / theirs:.1f}×")


@cache
def time_plain_epoch():
    """Seconds for a float32 ResNet-18 to pass over `fgvc8` at 224 px, from a few timed steps."""
    script = """
import time, torch, torchvision
network = torchvision.models.resnet18(num_classes=12)
optimizer, timestamps = torch.optim.AdamW(network.parameters()), []
for _ in range(8):
    network(torch.rand(32, 3, 224, 224)).logsumexp(1).mean().backward()
    optimizer.step(), optimizer.zero_grad(), timestamps.append(time.perf_counter())
print((timestamps[-1] - timestamps[1]) / 6)
"""
    return float(run_process([LEAFSCOUT[0], "-c", script]).output) * FGVC8_TRAINING_IMAGE_COUNT / 32


def time_default_training(options, name):
    """From files to the exported model, with an empty cache."""
    plain = time_plain_epoch()
    command = [*LEAFSCOUT, "train", options.data / name, "--out", options.scratch / name]
    cost = run_process(
        command, env=os.environ | {"LEAFSCOUT_CACHE": str(options.scratch / "empty")}
    )
    seconds, metrics = cost.seconds, cost.output.splitlines()[0].split(": ")[1]
    print_row(
        f"Default `train` on `{name}`",
        f"{seconds:.0f} s; {metrics}",
        f"a plain epoch: {plain:.0f} s",
        f"{seconds / plain:.2f} plain epochs",
    )


ROWS = {
    "diagnose": time_diagnosis,
    "originals": time_training_on_originals,
    "seven": lambda options: time_default_training(options, "seven"),
    "fgvc8": lambda options: time_default_training(options, "fgvc8"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--peer-python", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--count", type=int, default=1000, help="the number of photos to diagnose")
    options = parser.parse_args()
    print_header("", "Leafscout", "peer", "ratio")
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        for name in options.rows:
            ROWS[name](options)


if __name__ == "__main__":
    main()
