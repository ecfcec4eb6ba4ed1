"""tilua's dtypes, under the names that DLPack and the array libraries have for them."""

from typing import Any, NamedTuple


class Dtype(NamedTuple):
    """A dtype's DLDataTypeCode, and its name in NumPy and PyTorch. The engine knows its size."""

    code: int
    common_name: str


DTYPES = {
    "bf16": Dtype(4, "bfloat16"),
    "f16": Dtype(2, "float16"),
    "f32": Dtype(2, "float32"),
    "f64": Dtype(2, "float64"),
    "i32": Dtype(0, "int32"),
    "i64": Dtype(0, "int64"),
    "e4m3": Dtype(10, "float8_e4m3fn"),
    "e5m2": Dtype(12, "float8_e5m2"),
}

_NAMES = {dtype.common_name: name for name, dtype in DTYPES.items()}


def dtype_name(dtype: Any) -> str | None:
    """Our name for a dtype of NumPy's or PyTorch's. Anything else becomes text, for the engine to take or refuse."""
    if dtype is None or isinstance(dtype, str):
        return dtype
    common_name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    return _NAMES.get(common_name, common_name)
