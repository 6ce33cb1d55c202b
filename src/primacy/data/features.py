"""What the `datasets` library records about its columns, in a Dataset or in a Parquet file's metadata."""

from collections.abc import Mapping
from typing import Any

_MEDIA = ("Image", "Audio", "Video", "Pdf", "Nifti")


def class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """The names behind each column's class numbers."""
    found = {}
    for column, feature in features.items():
        # A column of several labels wraps its ClassLabel in a list.
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and inner.get("names"):
            found[column] = list(map(str, inner["names"]))
    return found


def media_columns(features: Mapping[str, Any]) -> list[str]:
    """The columns made for pictures, sound or documents, which no prompt can show."""
    return [column for column, feature in features.items() if _is_media(feature)]


def holds_any(column: Any) -> bool:
    """Whether an Arrow column has a value, other than an empty list."""
    return any(cell.is_valid and len(cell) for cell in column)


def _is_media(feature: Any) -> bool:
    if isinstance(feature, dict):
        return feature.get("_type") in _MEDIA or any(map(_is_media, feature.values()))
    return isinstance(feature, list) and any(map(_is_media, feature))
