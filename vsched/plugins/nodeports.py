"""NodePorts."""

from vsched.columns.catalog import Catalog

NAME = "NodePorts"
REASONS = {1: "node(s) didn't have free ports for the requested pod ports"}


def pack(catalog: Catalog, ports: list[tuple[str, int, str]]) -> int:
    rows = set()
    for protocol, number, address in ports:
        row = catalog.port_names((protocol, number, address))
        if row == catalog.ports.count:
            catalog.ports.add(catalog.port_groups((protocol, number)), address == "0.0.0.0")
        rows.add(row)
    return catalog.ids.span_of(sorted(rows))
