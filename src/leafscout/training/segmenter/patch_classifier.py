"""Locating diffuse lesions, such as scab, from image labels alone.

This is multiple-instance learning: a linear layer scores each patch from frozen ImageNet features,
and an image's logit is the mean of its highest scores. Veins and glare occur on healthy leaves too,
so they score low. A network trained end to end could mark any part of a leaf that looks diseased.
"""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from leafscout.nets.classifier import Normalize

_ENCODER = "mobilenetv3_large_100.ra_in1k"
_STRIDE = 8
_BATCH_SIZE = 64
_LEARNING_RATE = 5e-3
_TOP_FRACTIONS = (0.06, 0.012)  # of the patches: at the first step, and from half of the steps on
_HEALTHY_QUANTILES = (0.98, 0.995)
_BACKGROUND_LOGIT = -5.0


class PatchClassifier(nn.Module):
    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.normalize = Normalize()
        self.encoder = timm.create_model(
            _ENCODER, pretrained, features_only=True, out_indices=(2, 3)
        )
        width = sum(self.encoder.feature_info.channels())  # type: ignore[union-attr, operator]
        self.head = nn.Sequential(nn.BatchNorm2d(width, affine=False), nn.Conv2d(width, 1, 1))
        self.thresholds = nn.Buffer(torch.tensor([0.0, 1.0]))
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        """Return scores in which 0 and 1 are the `_HEALTHY_QUANTILES` of healthy tissue."""
        logits = self.head(self._extract_features(images))
        low, high = self.thresholds
        scores = (logits - low) / (high - low).clamp(min=1e-3)
        return functional.interpolate(scores, images.shape[2:], mode="bilinear")

    @torch.no_grad()
    def fit_head(self, layers: Tensor, is_diseased: Tensor, step_count: int) -> None:
        """`layers` is N × 4 × size × size uint8: RGB and the leaf. Both classes must occur."""
        batches = layers.split(_BATCH_SIZE)
        features = torch.cat([self._extract_features(x[:, :3] / 255).half() for x in batches])
        is_leaf = torch.cat([functional.avg_pool2d(x[:, 3:] / 255, _STRIDE) > 0.9 for x in batches])
        weights = torch.where(is_diseased, 1 / is_diseased.sum(), 1 / (~is_diseased).sum())
        optimizer = torch.optim.AdamW(self.head.train().parameters(), weight_decay=0.1)
        for step in range(step_count):
            indices = weights.multinomial(_BATCH_SIZE, replacement=True)
            first, last = _TOP_FRACTIONS
            fraction = max(last, first + (last - first) * 2 * step / step_count)
            with torch.enable_grad():
                logits = self.head(features[indices].float())
                logits = logits.where(is_leaf[indices], _BACKGROUND_LOGIT).flatten(1)
                pooled = logits.topk(max(1, round(fraction * logits.shape[1]))).values.mean(1)
                targets = is_diseased[indices].float()
                functional.binary_cross_entropy_with_logits(pooled, targets).backward()
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 - 2 * step / step_count)
            optimizer.step()
            optimizer.zero_grad()

        self.eval()
        logits = torch.cat([self.head(batch.float()) for batch in features.split(_BATCH_SIZE)])
        healthy_logits = logits[~is_diseased][is_leaf[~is_diseased]]
        if len(healthy_logits):
            self.thresholds.copy_(healthy_logits.quantile(logits.new_tensor(_HEALTHY_QUANTILES)))

    def _extract_features(self, images: Tensor) -> Tensor:
        fine, coarse = self.encoder(self.normalize(images))
        return torch.cat([fine, functional.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)
