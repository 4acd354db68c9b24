"""The private pandas attributes that `pandas_internals` uses still exist and keep their meaning.

After a failure here, update that module: without them, predicting a few rows is much slower.
"""

import numpy as np
import pandas as pd
import pytest

from arrayboost.data.frames.pandas_internals import (
    get_column_array,
    get_distinct_dtypes,
    get_masked_buffers,
)


def test_column_array_comes_from_the_private_accessor():
    assert hasattr(pd.DataFrame, "_get_column_array"), "pandas removed DataFrame._get_column_array"
    frame = pd.DataFrame({"x": [0.5, 1.5], "category": pd.Categorical(["a", "b"])})
    np.testing.assert_array_equal(get_column_array(frame, 0), frame["x"].to_numpy(), strict=True)
    pd.testing.assert_extension_array_equal(get_column_array(frame, 1), frame["category"].array)


def test_distinct_dtypes_come_from_the_blocks():
    frame = pd.DataFrame({"x": [0.5], "y": [1.5], "count": [1], "nullable": pd.array([1])})
    assert frame._mgr.blocks, "pandas removed DataFrame._mgr.blocks"
    assert get_distinct_dtypes(frame) == set(frame.dtypes)


@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "Float32", "boolean"])
def test_nullable_array_exposes_its_data_and_missing_mask(dtype):
    values = pd.array([1, None, 0], dtype)
    buffers = get_masked_buffers(values)
    assert buffers is not None, "pandas removed BaseMaskedArray._data or BaseMaskedArray._mask"
    data, missing = buffers
    assert missing.tolist() == [False, True, False]
    assert (data.dtype, data[~missing].tolist()) == (values.dtype.numpy_dtype, [1, 0])


@pytest.mark.parametrize("dtype", ["category", "datetime64[ns, UTC]", "int64[pyarrow]"])
def test_other_extension_arrays_have_no_masked_buffers(dtype):
    assert get_masked_buffers(pd.array([1, 2], dtype)) is None
