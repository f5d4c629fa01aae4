"""Time each stage of the default `train`, and compare its throughput with a plain DataLoader loop.

python benchmarks/training_stages.py DATA OUT

Run it twice, with two OUT directories, to time a run whose pixel cache is already built.
"""

import argparse
import json
import os
import statistics
import time
from functools import partial
from pathlib import Path

TIMED_STAGES = (
    "load_training_data",
    "build_networks",
    "trace_networks",
    "fit_networks",
    "export_networks",
    "calibrate_model",
    "write_report",
)
WARMUP_STEP_COUNT = 32  # so that the workers' first batches, which arrive together, are not timed


def time_call(label, function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    print(f"{label}: {time.perf_counter() - start:.1f} s", flush=True)
    return result


def time_training(options):
    """Return the run's recipe, its training samples, and its images per second at full size."""
    start = time.perf_counter()
    from leafscout.datasets.loading import read_datasets
    from leafscout.training import Recipe, run

    print(f"imports: {time.perf_counter() - start:.1f} s")
    for name in TIMED_STAGES:
        setattr(run, name, partial(time_call, name, getattr(run, name)))
    result = run.train([options.data], options.out, epochs=options.epochs)
    print(f"total: {time.perf_counter() - start:.1f} s")
    history = result.history["network"]
    print("epochs:", ", ".join(f"{epoch['seconds']:.2f} s" for epoch in history))
    print(f"validation accuracy: {max(history, key=lambda e: e['score'])['val_accuracy']:.2%}")
    print(f"{result.split} accuracy: {result.evaluation.to_dict()['accuracy']:.2%}")
    recipe = Recipe.model_validate(json.loads((options.out / "run.json").read_bytes())["recipe"])
    samples = [s for s in read_datasets([options.out / "split.csv"]).samples if s.split == "train"]
    seconds = statistics.median(
        epoch["seconds"]
        for index, epoch in enumerate(history)
        if recipe.get_train_size(index) == recipe.input_size
    )
    return recipe, samples, len(samples) / seconds


def load_example(transform, example):
    from PIL import Image

    path, target = example
    with Image.open(path) as image:
        return transform(image.convert("RGB")), target


class MappedList:
    def __init__(self, function, items):
        self._function, self._items = function, items

    def __len__(self):
        return len(self._items)

    def __getitem__(self, index):
        return self._function(self._items[index])


def time_plain_loop(recipe, samples, step_count):
    """Return images per second with the same network, frozen layers, batch, size and precision."""
    import torch
    from torchvision import transforms

    from leafscout.training.hardware import get_device, use_mixed_precision
    from leafscout.training.networks import build_classifier

    device, classes = get_device(), sorted({sample.labels for sample in samples})
    transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(recipe.input_size, recipe.augment.crop_area),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(
                recipe.augment.brightness, recipe.augment.contrast, recipe.augment.saturation
            ),
            transforms.ToTensor(),
        ]
    )
    examples = [(sample.path, classes.index(sample.labels)) for sample in samples]
    image_count = (WARMUP_STEP_COUNT + step_count) * recipe.batch_size
    loader = torch.utils.data.DataLoader(
        MappedList(partial(load_example, transform), examples),
        recipe.batch_size,
        sampler=torch.utils.data.RandomSampler(examples, num_samples=image_count),
        num_workers=os.cpu_count(),
        pin_memory=device.type == "cuda",
    )
    network = build_classifier(recipe.network, recipe, torch.eye(len(classes)))
    network.to(device, memory_format=torch.channels_last).train()
    optimizer, timestamps = torch.optim.AdamW(network.parameters()), []
    for images, targets in loader:
        inputs = images.to(device, non_blocking=True, memory_format=torch.channels_last)
        with use_mixed_precision():
            loss = torch.nn.functional.cross_entropy(network(inputs), targets.to(device))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        timestamps.append(time.perf_counter())
    return step_count * recipe.batch_size / (timestamps[-1] - timestamps[-1 - step_count])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--plain-steps", type=int, default=128)
    options = parser.parse_args()
    recipe, samples, rate = time_training(options)
    print(f"batch {recipe.batch_size}, {recipe.input_size} px: {rate:.0f} images/s", flush=True)
    plain_rate = time_plain_loop(recipe, samples, options.plain_steps)
    print(f"plain DataLoader loop: {plain_rate:.0f} images/s; ratio {rate / plain_rate:.1f}")


if __name__ == "__main__":
    main()
