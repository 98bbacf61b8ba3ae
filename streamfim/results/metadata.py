"""What a result carries besides its rows. As one flat JSON object it is part of the saved format.

A field's name is its key in that object, so none may be renamed. A new field needs a default, which the files
of earlier releases get.
"""

import dataclasses
import json
import math
import re
import types
import typing
from dataclasses import dataclass, field
from typing import Any, TypeVar

Group = TypeVar("Group")

FORMAT_VERSION = 1
MINED = ("itemsets", "rules", "model")
"""The contents that come from a search, and that can be loaded again."""
_MOST_BASKETS = 1 << 62
_SEPARATOR = r'[^"\r\n\0\x80-\U0010ffff]'


@dataclass(frozen=True)
class Search:
    """The limits of the search, as far as later use of its result depends on them."""

    min_count: int
    kind: str
    min_length: int = 1
    max_length: int | None = None
    include: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Preparation:
    """How values became items, which has to be done again to apply the result to other baskets."""

    fold_case: bool
    item_map: bool
    layout: str
    bins: dict[str, list[float]]
    """The edges between the bins of each numeric column."""
    separator: str | None = None
    """Of the text that was mined, for baskets that show none."""


@dataclass(frozen=True)
class Classes:
    """How a classifier names its classes."""

    default_class: str
    class_tag: str
    """What goes before a class in its item's name, such as `churned=`."""


@dataclass(frozen=True)
class TrainingInput:
    """How a classifier's training rows were read, so that new rows are read alike."""

    class_column: str
    columns: list[str]
    header: bool
    no_header: bool
    missing: list[str]
    basket_column: list[str]
    item_column: str | None


@dataclass(frozen=True)
class Metadata:
    """What the rows of a result are, and how they were made."""

    content: str
    """One of `MINED`, or recommendations, or predictions."""
    baskets: int
    search: Search | None = None
    preparation: Preparation | None = None
    tests: float = 1.0
    """Of rules: the number by which their p-values are multiplied."""
    classes: Classes | None = None
    training_input: TrainingInput | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """The job's other options of mining and rules, as in a YAML job. They are a record for people."""

    def as_dict(self) -> dict[str, Any]:
        flat = self.options | {"content": self.content, "baskets": self.baskets}
        for group in (self.search, self.preparation, self.classes, self.training_input):
            flat |= dataclasses.asdict(group) if group else {}
        if self.content in ("rules", "model"):
            flat["tests"] = self.tests
        # Format 1 leaves out a limit that was not set, or that the command does not have.
        is_left_out = {
            "max_length": not flat.get("max_length"),
            "separator": not flat.get("separator"),
            "min_length": self.content == "model",
            "include": self.content != "itemsets" and not flat.get("include"),
        }
        return {name: flat[name] for name in sorted(flat) if not is_left_out.get(name)}

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **self.as_dict()})

    @classmethod
    def from_json(cls, text: bytes) -> "Metadata":
        """Raises `LaterFormat`, or else ValueError if the text is not what `to_json` writes."""
        try:
            flat = json.loads(text)
        except (ValueError, RecursionError):
            flat = None
        if not isinstance(flat, dict):
            raise ValueError("it is not a JSON object")
        if _take(flat, "format", int) > FORMAT_VERSION:
            raise LaterFormat
        content, baskets = _take(flat, "content", str), _take(flat, "baskets", int)
        if content not in MINED:
            return cls(content, baskets)
        search, preparation = _take_group(flat, Search), _take_group(flat, Preparation)
        tests = 1.0 if content == "itemsets" else _take(flat, "tests", float)
        classes = _take_group(flat, Classes) if content == "model" else None
        training_input = _take_group(flat, TrainingInput) if content == "model" else None
        for is_possible, name in (
            (1 <= baskets <= _MOST_BASKETS, "baskets"),
            (1 <= search.min_count <= _MOST_BASKETS, "min_count"),
            (search.max_length is None or 1 <= search.max_length <= _MOST_BASKETS, "max_length"),
            (search.kind in ("all", "closed", "maximal"), "kind"),
            (preparation.layout in ("baskets", "long", "onehot", "table"), "layout"),
            (all(edges == sorted(edges) for edges in preparation.bins.values()), "bins"),
            (preparation.separator is None or re.fullmatch(_SEPARATOR, preparation.separator), "separator"),
            (tests >= 0, "tests"),
        ):
            if not is_possible:
                raise ValueError(f"its {name} cannot be right")
        return cls(content, baskets, search, preparation, tests, classes, training_input, options=flat)


class LaterFormat(Exception):
    """The metadata is of a format that this release does not know."""


def _take_group(flat: dict[str, Any], group: type[Group]) -> Group:
    declared: Any = group
    return group(
        **{
            one.name: _take(flat, one.name, one.type)
            for one in dataclasses.fields(declared)
            if one.name in flat or one.default is one.default_factory is dataclasses.MISSING
        }
    )


def _take(flat: dict[str, Any], name: str, declared: Any) -> Any:
    if name not in flat or not _is_a(flat[name], declared):
        raise ValueError(f"its {name} is missing or of the wrong type")
    return flat.pop(name)


def _is_a(value: Any, declared: Any) -> bool:
    container, parts = typing.get_origin(declared), typing.get_args(declared)
    if isinstance(declared, types.UnionType):
        return any(_is_a(value, part) for part in parts)
    if container is list:
        return isinstance(value, list) and all(_is_a(each, parts[0]) for each in value)
    if container is dict:
        return isinstance(value, dict) and all(_is_a(key, str) and _is_a(value[key], parts[1]) for key in value)
    if declared is float:
        return (type(value) is float and not math.isnan(value)) or (type(value) is int and abs(value) < 1 << 63)
    if declared is str:
        # JSON can spell half of a surrogate pair, which UTF-8 cannot.
        return isinstance(value, str) and not re.search("[\ud800-\udfff]", value)
    return type(value) is declared
