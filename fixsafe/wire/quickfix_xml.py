"""Reads a dictionary in QuickFIX's XML format."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from fixsafe.errors import ConfigError
from fixsafe.wire.message import whole_number
from fixsafe.wire.spec import FieldSpec, MessageSpec, Part, Spec

NESTING_MAX = 64  # components and groups within each other; FIX 5.0 SP2 needs under 20


def read_spec(data: bytes) -> Spec:
    """Raises `ConfigError` unless every name is defined and no component contains itself."""
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ConfigError(f"it is not valid XML ({error})") from None
    if root.tag != "fix" or root.find("fields") is None or root.find("messages") is None:
        raise ConfigError("it needs a <fix> element that holds <messages> and <fields>")
    reader = _XmlReader(root)
    messages = {}
    for element in root.iterfind("messages/message"):
        name = _attribute(element, "name")
        members = reader.members(element, (name,))
        messages[_attribute(element, "msgtype")] = MessageSpec(name, members)
    return Spec(
        version=_version(root),
        header=reader.members(root.find("header"), ("the header",)),
        trailer=reader.members(root.find("trailer"), ("the trailer",)),
        messages=messages,
        components=reader.components,
        fields=reader.fields,
    )


class _XmlReader:
    def __init__(self, root: Element) -> None:
        self.fields: dict[int, FieldSpec] = {}
        self.components: dict[str, tuple[Part, ...]] = {}  # those that are used
        self._tags: dict[str, int] = {}
        self._definitions = {
            _attribute(element, "name"): element
            for element in root.iterfind("components/component")
        }
        self._depths: dict[str, int] = {}
        self._char_is_text = _version(root) in ("FIX.4.0", "FIX.4.1")  # they have no STRING
        for element in root.iterfind("fields/field"):
            self._define_field(element)

    def _define_field(self, element: Element) -> None:
        name = _attribute(element, "name")
        tag = whole_number(_attribute(element, "number"))
        if not tag:
            raise ConfigError(f"the number of field {name!r} is not a positive whole number")
        values = {
            _attribute(value, "enum"): value.get("description", "")
            for value in element.iterfind("value")
        }
        kind = _attribute(element, "type").upper()
        if kind == "CHAR" and self._char_is_text:
            kind = "STRING"
        self._tags[name] = tag
        self.fields[tag] = FieldSpec(name, kind, values)

    def members(self, parent: Element | None, path: tuple[str, ...]) -> tuple[Part, ...]:
        """`path` names the message, components and groups that lead to `parent`."""
        _check_depth(len(path), path)
        return () if parent is None else tuple(self._member(child, path) for child in parent)

    def _member(self, element: Element, path: tuple[str, ...]) -> Part:
        if element.tag not in ("field", "group", "component"):
            raise ConfigError(f"{path[-1]} holds <{element.tag}>: not a field, group or component")
        name = _attribute(element, "name")
        required = element.get("required", "N").upper() == "Y"
        if element.tag == "component":
            self._define_component(name, path)
            return Part(name, required)
        if name not in self._tags:
            raise ConfigError(f"{path[-1]} uses field {name!r}, which <fields> does not define")
        return Part(self._tags[name], required, self.members(element, (*path, f"group {name}")))

    def _define_component(self, name: str, path: tuple[str, ...]) -> None:
        if name not in self._definitions:
            raise ConfigError(
                f"{path[-1]} uses component {name!r}, which <components> does not define"
            )
        step = f"component {name}"
        if step in path:
            cycle = " > ".join((*path[path.index(step) :], step))
            raise ConfigError(f"component {name!r} contains itself: {cycle}")
        if name not in self.components:
            self.components[name] = self.members(self._definitions[name], (*path, step))
            self._depths[name] = self._depth(self.components[name])
        _check_depth(len(path) + self._depths[name], path)

    def _depth(self, members: tuple[Part, ...]) -> int:
        depths = (
            self._depths[member.ref] if isinstance(member.ref, str) else self._depth(member.members)
            for member in members
        )
        return 1 + max(depths, default=-1)


def _check_depth(depth: int, path: tuple[str, ...]) -> None:
    if depth > NESTING_MAX:
        raise ConfigError(f"{path[0]} nests components and groups more than {NESTING_MAX} deep")


def _attribute(element: Element, key: str) -> str:
    if value := element.get(key, "").strip():
        return value
    named = f" named {element.get('name')!r}" if element.get("name") else ""
    raise ConfigError(f"a <{element.tag}>{named} has no {key!r} attribute")


def _version(root: Element) -> str:
    pack = root.get("servicepack", "0")
    version = f"{root.get('type', 'FIX')}.{_attribute(root, 'major')}.{_attribute(root, 'minor')}"
    return version if pack in ("", "0") else f"{version}SP{pack}"
