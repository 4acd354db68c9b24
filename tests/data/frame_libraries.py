"""Conversions from pandas to each supported data frame library, for parametrizing tests."""

import pandas as pd
import pytest

pl, pa = map(pytest.importorskip, ("polars", "pyarrow"))

LIBRARIES = {
    "pandas": lambda frame: frame,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "polars": pl.from_pandas,
    "pandas on arrow": lambda frame: LIBRARIES["arrow"](frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
}
every_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
NANOSECONDS = pd.to_datetime([1_700_000_000_000_000_000 + k for k in range(3)] + [None])
