"""A public surface as a list of facts, and the rule for what a later one may change.

A fact is one thing that a program can rely on, such as "Sandbox.fork(count) defaults to 1". A later surface
must have every fact of an earlier one. It may have more, but nothing that existed may require more of a caller.
"""

import dataclasses
import enum
import inspect
import json
import re
import types
import typing

_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__len__")
_CONSTRAINTS = ("minimum", "maximum", "minLength", "maxLength", "exclusiveMinimum", "pattern")


def _type_name(annotation):
    """Without modules, since a class may move within the package."""
    return re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(annotation))


def _alternatives(annotation):
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return [name for member in members for name in _alternatives(member)]
    return list(map(repr, members)) if origin is typing.Literal else [_type_name(annotation)]


@dataclasses.dataclass
class Surface:
    facts: list = dataclasses.field(default_factory=list)
    required: dict = dataclasses.field(default_factory=dict)  # By call, what a caller must give.

    def to_json(self):
        return json.dumps(dataclasses.asdict(self))

    def broken_by(self, later):
        lost = [f"no longer true: {fact}" for fact in sorted(set(self.facts) - set(later.facts))]
        return lost + [
            f"{call} now requires {name}"
            for call, names in self.required.items()
            for name in later.required.get(call, ())
            if name not in names
        ]

    def add(self, *facts):
        self.facts += facts

    def add_function(self, name, function):
        signature = inspect.signature(function)
        self.add(f"{name} is {'awaited' if inspect.iscoroutinefunction(function) else 'called'}")
        if signature.return_annotation is not signature.empty:
            self.add(f"{name} returns {' | '.join(sorted(_alternatives(signature.return_annotation)))}")
        self.required[name] = []
        parameters = [each for each in signature.parameters.values() if each.name != "self"]
        for place, each in enumerate(parameters):
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                self.add(f"{name} takes any {each.kind.description} arguments")
                continue
            subject = f"{name}({place if each.kind == each.POSITIONAL_ONLY else each.name})"
            self.add(*(f"{subject} accepts {kind}" for kind in _alternatives(each.annotation)))
            if each.kind != each.KEYWORD_ONLY:
                self.add(f"{subject} is at position {place}")
            if each.kind != each.POSITIONAL_ONLY:
                self.add(f"{subject} can be given by name")
            if each.default is each.empty:
                self.required[name].append(subject)
            else:
                self.add(f"{subject} defaults to {each.default!r}")

    def add_class(self, name, kind):
        ancestors = [each.__name__ for each in kind.__mro__[1:] if each is not typing.Generic]
        self.add(*(f"{name} is a {each}" for each in ancestors if not each.startswith("_")))
        if issubclass(kind, enum.Enum):
            return self.add(*(f"{name}.{each.name} is {each.value!r}" for each in kind))
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        for field in fields:
            if not field.name.startswith("_"):
                self.add(f"{name}.{field.name} gives {' | '.join(sorted(_alternatives(field.type)))}")
        # The other classes are only handed out, and their constructors take internal objects.
        if issubclass(kind, Exception) or (fields and not any(each.name[0] == "_" for each in fields)):
            self.add_function(name, kind)
        for member, value in inspect.getmembers(kind):
            if member in _PROTOCOLS:
                self.add(f"{name} has {member}")
            elif member.startswith("_") or hasattr(Exception, member):
                continue
            elif isinstance(value, property):
                gives = _alternatives(inspect.signature(value.fget).return_annotation)
                self.add(f"{name}.{member} gives {' | '.join(sorted(gives))}")
            elif callable(value):
                self.add_function(f"{name}.{member}", value)

    def add_object(self, name, value):
        self.add_class(name, type(value))
        self.add(*(f"{name} has {member}" for member in dir(value) if not member.startswith("_")))

    def add_shape(self, name, value):
        """The keys of JSON that was printed, and the types of their values."""
        if isinstance(value, dict):
            for key, member in value.items():
                self.add(f"{name} has {key}")
                self.add_shape(f"{name}.{key}", member)
        elif isinstance(value, list):
            for member in value:
                self.add_shape(f"{name}[]", member)
        if value is not None:
            self.add(f"{name} is {'number' if type(value) in (int, float) else type(value).__name__}")

    def add_schema(self, name, schema, *, is_input):
        """A JSON Schema without references. An input may come to take more types; an output may not."""
        options = schema.get("anyOf") or schema.get("oneOf") or [schema]
        kinds = set()
        for option in options:
            kind = option.get("type", [])
            kinds |= {kind} if isinstance(kind, str) else set(kind)
            values = [option["const"]] if "const" in option else option.get("enum", ())
            self.add(*(f"{name} may be {value!r}" for value in values))
            for key, member in option.get("properties", {}).items():
                self.add(f"{name} has {key}")
                self.add_schema(f"{name}.{key}", member, is_input=is_input)
            for key in ("items", "additionalProperties"):
                if isinstance(option.get(key), dict):
                    self.add_schema(f"{name}[]", option[key], is_input=is_input)
            if is_input:
                self.required.setdefault(name, []).extend(option.get("required", ()))
                self.required[name] += [f"a {key}" for key in _CONSTRAINTS if key in option]
            else:
                self.add(*(f"{name} always has {key}" for key in option.get("required", ())))
        if is_input:
            self.add(*(f"{name} accepts {kind}" for kind in kinds))
        else:
            self.add(f"{name} is {' or '.join(sorted(kinds)) or 'any'}")
        if "default" in schema:
            self.add(f"{name} defaults to {schema['default']!r}")
