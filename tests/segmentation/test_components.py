import numpy as np
import pytest

from leafscout.segmentation.components import separate_interiors
from leafscout.segmentation.settings import SETTINGS

ROWS, COLUMNS = np.ogrid[:100, :100]


def make_disc(x, y, radius):
    return np.hypot(COLUMNS - x, ROWS - y) < radius


def test_interiors_that_share_a_narrow_contact_are_separated():
    interiors = make_disc(25, 50, 22) | make_disc(64, 50, 18)
    large, small = separate_interiors(interiors, SETTINGS.erosion_depth_ratio)
    assert large.box == pytest.approx((0.04, 0.29, 0.43, 0.43), abs=0.03)
    assert small.box == pytest.approx((0.47, 0.33, 0.35, 0.35), abs=0.03)
    assert large.area + small.area == interiors.sum()


def test_holes_do_not_split_an_interior():
    interiors = make_disc(50, 50, 40) & ~make_disc(50, 35, 13) & ~make_disc(50, 65, 13)
    (region,) = separate_interiors(interiors, SETTINGS.erosion_depth_ratio)
    assert region.area == interiors.sum()
