"""What a tool changed in the run's context. A replay skips the tool, and makes the changes for it.

A context's fields are the items of a dict, or the attributes of any other object. One whose name
begins with an underscore is left alone, as is one with no form in JSON, such as a connection.
"""

import dataclasses
import json
from contextlib import suppress
from typing import Any, TypedDict, get_type_hints

from ..jobs.error import JobError
from ..values import dump, validate


class Changes(TypedDict):
    set: dict[str, str]
    """The JSON of each field that is new or has changed."""
    removed: list[str]


def snapshot(context: object) -> dict[str, str]:
    forms = {}
    for name, value in _fields(context).items():
        if isinstance(name, str) and not name.startswith("_"):
            with suppress(ValueError, TypeError, RecursionError):
                forms[name] = dump(value)
    return forms


def changes_since(before: dict[str, str], context: object) -> Changes:
    fields = _fields(context)
    changed = {name: form for name, form in snapshot(context).items() if before.get(name) != form}
    for name, form in changed.items():
        with suppress(ValueError):
            if _read(context, name, form) == fields[name]:
                continue
        raise JobError(
            f"a tool changed the context's {name!r}, which would not come back from JSON as it "
            "was: annotate its type, or begin its name with an underscore to leave it out",
            permanent=True,
        )
    return Changes(set=changed, removed=[name for name in before if name not in fields])


def apply(changes: Changes, context: Any) -> None:
    is_dict, fields = isinstance(context, dict), _fields(context)
    for name, form in changes["set"].items():
        old, new = fields.get(name), _read(context, name, form)
        # The handler may hold the same collection under another name.
        if isinstance(old, list) and isinstance(new, list):
            old[:] = new
        elif isinstance(old, dict | set) and isinstance(old, type(new)):
            old.clear()
            old.update(new)
        elif is_dict:
            context[name] = new
        else:
            object.__setattr__(context, name, new)
    for name in fields.keys() & changes["removed"]:
        context.pop(name) if is_dict else delattr(context, name)


def _fields(context: object) -> dict[Any, Any]:
    if isinstance(context, dict):
        return context
    if dataclasses.is_dataclass(context) and not hasattr(context, "__dict__"):
        return {each.name: getattr(context, each.name) for each in dataclasses.fields(context)}
    return getattr(context, "__dict__", {})


def _read(context: object, name: str, form: str) -> Any:
    try:
        return validate(form.encode(), get_type_hints(type(context))[name], by_name=True)
    except (KeyError, NameError, TypeError):
        # The field has no annotation, or none that pydantic can use.
        return json.loads(form)
