"""The range of the NAM gates and scales of a trained run, on the validation images."""

import argparse
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

from leafscout.nets import ChannelNAM
from leafscout.training import load_network
from leafscout.training.classification import predict_logits
from leafscout.training.data import load_training_data
from leafscout.training.hardware import use_device
from leafscout.training.manifest import read_manifest

SAMPLE_STRIDE = 97  # a prime, so that the sample covers every channel and position


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    recipe, network = read_manifest(arguments.run).recipe, load_network(arguments.run)
    samples: dict[ChannelNAM, list[Tensor]] = {}

    def record_gate(layer: ChannelNAM, inputs: tuple[Tensor]) -> None:
        sample = layer.compute_gate(*inputs).flatten()[::SAMPLE_STRIDE].float().clone()
        samples.setdefault(layer, []).append(sample)

    for layer in network.modules():
        if isinstance(layer, ChannelNAM):
            layer.register_forward_pre_hook(record_gate)
    data = load_training_data([arguments.data], recipe.input_size, recipe.seed)
    with use_device("cpu"):
        predict_logits(network, data, "val")
    if not samples:
        parser.error(f"{arguments.run} has no NAM layer")
    gates = [torch.cat(batches) for batches in samples.values()]
    low, high = (median(gate.quantile(q).item() for gate in gates) for q in (0.05, 0.95))
    scale_deviation = median(layer.norm.weight.abs().std().item() for layer in samples)
    print(f"Medians over {len(samples)} layers")
    print(f"5th to 95th percentile of the gate: {low:.3f} to {high:.3f}")
    print(f"Standard deviation of the scales, initially 0: {scale_deviation:.4f}")


if __name__ == "__main__":
    main()
