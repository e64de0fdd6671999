import numpy as np
import pytest
import torch

from data_store.devices import has_fast_int8
from data_store.encoders.quantization import Int8Linear

pytestmark = pytest.mark.skipif(not has_fast_int8(torch.device("cpu")), reason="needs AVX2")


def compute_relative_error(weight, inputs):
    bias = torch.linspace(-1, 1, len(weight))
    expected = inputs @ weight.T
    return (Int8Linear(weight, bias)(inputs) - bias - expected).norm() / expected.norm()


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("input_count", [6, 312, 768])
def test_output_approximates_the_float_product(input_count):
    assert compute_relative_error(torch.randn(40, input_count), torch.randn(30, input_count)) < 0.015


def test_outlier_dimension_does_not_erase_the_others():
    weight = torch.randn(40, 768)
    inputs = torch.randn(30, 768)
    weight[:, 5] /= 300
    inputs[:, 5] = 300
    assert compute_relative_error(weight, inputs) < 0.015


def test_one_hot_rows_do_not_saturate():
    # The transform turns a one-hot row into codes that all have the largest magnitude.
    assert compute_relative_error(torch.eye(256), torch.eye(256)) < 0.01


def test_zero_rows_and_columns_give_the_bias():
    weight = torch.randn(4, 16)
    weight[0] = 0
    weight[:, 0] = 0
    bias = torch.randn(4)
    torch.testing.assert_close(Int8Linear(weight, bias)(torch.zeros(1, 16))[0], bias)


def test_nan_input_gives_nan_output():
    inputs = torch.randn(1, 16)
    inputs[0, 3] = np.nan
    assert Int8Linear(torch.randn(4, 16), torch.zeros(4))(inputs).isnan().all()
