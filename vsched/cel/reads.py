"""Finds what an expression reads of a device. Devices that are alike in that get the same verdict."""

from vsched.cel.tree import COMPREHENSION, IDENTIFIER, LIST, LOOKUPS, SELECT, Node

OWN_DOMAIN = "/"  # stands for the device's driver. No real domain has a slash.

# The way from a device to a value: "attributes" or "capacity", then a domain, then a name.
Path = tuple[str, ...]


class Reads:
    """The attributes and capacities that one expression reads."""

    def __init__(self, tree: Node) -> None:
        # For each value, the only strings that it is compared with, or None if it has any other use.
        self.values: dict[Path, set[str] | None] = {}
        self.whole_fields: set[str] = set()  # those that it iterates over, or looks into by a computed key
        self.sharing = False  # whether it reads allowMultipleAllocations
        self._visit(tree, {"device.attributes": ("attributes",), "device.capacity": ("capacity",)})

    def may_include(self, field: str, name: str) -> bool:
        """Return whether an attribute or a capacity of this name is read, in any domain."""
        bare_name = name.rpartition("/")[2]
        return field in self.whole_fields or any(path[::2] == (field, bare_name) for path in self.values)

    def _visit(self, node: Node, paths: dict[str, Path], compared: set[str] | None = None) -> None:
        """Note the reads of a node. `paths` has the variables that stand for a part of the device."""
        if path := _path(node, paths):
            self._note(path, set() if node.is_test else compared)
        elif node.kind == IDENTIFIER:
            self.sharing |= node.name == "device.allowMultipleAllocations"
        elif node.kind == COMPREHENSION:
            self._visit_comprehension(node, paths)
        elif node.calls("_==_", "_!=_", "@in"):
            left, right = node.children
            if node.name == "@in" and left.text is not None and len(path := _path(right, paths)) == 2:
                self._note((*path, left.text), set())
            else:
                is_list = node.name == "@in" and right.kind == LIST
                self._visit(left, paths, _texts(right.children if is_list else (right,)))
                self._visit(right, paths, _texts((left,)))
        else:
            for child in node.children:
                self._visit(child, paths)

    def _visit_comprehension(self, node: Node, paths: dict[str, Path]) -> None:
        items, initial, *body = node.children
        self._visit(items, paths)
        # Only cel.bind starts from a part of the device, and its loop never runs.
        bound = _path(initial, paths) if not initial.is_test else ()
        if not bound:
            self._visit(initial, paths)
        elif len(bound) == 3:
            self._note(bound, set())
        for part in body if not bound else body[-1:]:
            self._visit(part, paths | {node.name: (), node.accumulator: bound})

    def _note(self, path: Path, compared: set[str] | None) -> None:
        if len(path) < 3:
            self.whole_fields.add(path[0])
        else:
            known = self.values.get(path, set())
            self.values[path] = None if known is None or compared is None else known | compared


def _texts(nodes: tuple[Node, ...]) -> set[str] | None:
    """Return the values of some nodes, if all are string literals."""
    texts = [text for node in nodes if (text := node.text) is not None]
    return set(texts) if len(texts) == len(nodes) else None


def _path(node: Node, paths: dict[str, Path]) -> Path:
    """Return the part of the device that a node names by constant keys, or an empty path."""
    if node.kind == IDENTIFIER:
        return paths.get(node.name, ())
    if node.kind != SELECT and not node.calls(*LOOKUPS):
        return ()
    start, last = _path(node.children[0], paths), node.children[-1]
    key = node.name if node.kind == SELECT else last.text
    if len(start) == 1 and last.kind == IDENTIFIER and last.name == "device.driver":
        key = OWN_DOMAIN
    return (*start, key) if key is not None and 0 < len(start) < 3 else ()
