import pytest
import torch
from torch import nn

from leafscout.nets.registry import build_backbone
from leafscout.training.depthwise import replace_depthwise_layers
from leafscout.training.folding import FoldedConv2d, fold_batch_norms
from leafscout.training.hardware import use_device


def compute_outputs_and_gradients(network, images):
    outputs = network(images)
    weights = sorted(network.parameters(), key=id)
    return outputs, torch.autograd.grad(outputs.square().mean(), weights)


@pytest.mark.parametrize(
    "name", ["mobilenetv3_small_050", "mobilenetv4_conv_small_050", "test_resnet", "rfca_resnet"]
)
def test_folding_keeps_outputs_gradients_and_names(name):
    torch.manual_seed(0)
    network = build_backbone(name, False, 32).double().eval()
    replace_depthwise_layers(network)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                nn.init.uniform_(values, 0.5, 1)
    images, names = torch.rand(2, 3, 32, 32, dtype=torch.float64), list(network.state_dict())
    expected = compute_outputs_and_gradients(network, images)
    with use_device("cpu"), fold_batch_norms(network):
        assert any(isinstance(layer, FoldedConv2d) for layer in network.modules())
        torch.testing.assert_close(compute_outputs_and_gradients(network, images), expected)
    assert list(network.state_dict()) == names


def test_folded_layers_learn_in_bfloat16():
    torch.manual_seed(0)
    network = build_backbone("mobilenetv3_small_050", False, 32).eval()
    replace_depthwise_layers(network)
    with use_device("cpu"), fold_batch_norms(network):
        with torch.autocast("cpu", torch.bfloat16):
            outputs = network(torch.rand(2, 3, 32, 32))
        outputs.float().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_a_norm_in_training_mode_is_not_folded():
    network = nn.Sequential(nn.Conv2d(3, 4, 1, bias=False), nn.BatchNorm2d(4))
    with use_device("cpu"), fold_batch_norms(network):
        network(torch.rand(2, 3, 4, 4))
    assert network[1].num_batches_tracked == 1
