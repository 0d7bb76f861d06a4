"""Turn the rows of a sheet into nodes and pods. Equal cells are parsed only once."""

import functools
import operator
import os
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

import msgspec
import polars as pl

from vsched.errors import InputError
from vsched.io.reader import Reader
from vsched.io.tables import columns, job_columns
from vsched.io.tables.cells import Json, Row
from vsched.io.tables.checked import CheckedRows
from vsched.io.tables.sheet import Sheet, tidy
from vsched.objects.base import build, column
from vsched.objects.findings import warn
from vsched.objects.meta import ObjectMeta
from vsched.objects.node import HOSTNAME, Node
from vsched.objects.pod import Pod
from vsched.objects.podtable import EXTRA, KEY, SCHEMA, TRACE, PodTable, plain_header
from vsched.objects.store import Key
from vsched.validation.names import NAMESPACE
from vsched.validation.spelling import likely

_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$"
_SUMMARY = r"(?i)^(totals?|sum|subtotal)$"  # the "name" of a spreadsheet's last row
# A decimal with a comma. 1,500 may be thousands, so it stays text that is no number.
_DECIMAL_COMMA = r"^\s*(?:(-?\d+),(\d{1,2}|\d{4,})|(-?0),(\d+))\s*$"
_OWN = ("row", "name", "uid", "node", "created")  # the columns that are no part of a template
_encode = msgspec.json.Encoder().encode


def read_rows(sheet: Sheet, kind: str | None, reader: Reader) -> None:
    """Add a sheet's rows to the reader's store. `kind` is Node or Pod, if the caller knows."""
    for mapping in reader.mappings:
        sheet = mapping.apply(sheet)
    headers = _headers(sheet, reader)
    if not headers.keys() & columns.NAME_HEADERS:
        raise InputError(f"{sheet.name}: has no column called name; {columns.MAPPING_HINT}")
    try:
        frame = sheet.cells.select(
            (sheet.mapped[field] if field in sheet.mapped else tidy(sheet.cells[header])).alias(field)
            for field, header in headers.items()
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{sheet.name}: cannot read the table: {str(error).splitlines()[0]}") from None
    frame = frame.with_columns(row=sheet.numbers).filter(pl.any_horizontal(pl.exclude("row").is_not_null()))
    if frame.is_empty():
        warn(f"{sheet.name}: has no rows")
        return
    if "kind" not in headers:
        kind = kind or _evident_kind(sheet.name, set(headers))
        _Rows(sheet, headers, frame, reader, kind).read()
        return
    kinds = frame["kind"].cast(pl.String).fill_null("").str.to_titlecase()
    odd = frame.filter(~kinds.is_in(["Node", "Pod"]))
    if len(odd):
        raise InputError(f"{sheet.name}: row {odd['row'][0]}: {headers['kind']}: must be Node or Pod")
    for each in ("Node", "Pod"):
        _Rows(sheet, headers, frame.filter(kinds == each).drop("kind"), reader, each).read()


def _headers(sheet: Sheet, reader: Reader) -> dict[str, str]:
    """Return the user's header for each field that the sheet has, and warn of the other columns."""
    headers = {field: cells.name for field, cells in sheet.mapped.items()}
    unread = []
    for header in sheet.cells.columns:
        field = columns.field_of(header)
        if header in sheet.mapped_headers:
            continue
        if field in sheet.mapped or (sheet.mapped and not field):  # a trace's own headers are no misspellings
            unread.append(header)
            continue
        if field in headers:
            raise InputError(f"{sheet.name}: columns {headers[field]} and {header} are the same")
        if field and field not in columns.HISTORY:
            headers[field] = header
        elif plain_header(header) in map(plain_header, reader.plugin_columns):
            continue
        elif not field and (meant := likely(header, sorted(columns.FIELDS - columns.HISTORY))):
            reader.findings.misspelt(sheet.name, f"unknown column {header}; did you mean {meant}?")
        else:
            unread.append(header)
    _warn_of_unread(sheet, reader, unread)
    return headers


def _warn_of_unread(sheet: Sheet, reader: Reader, headers: list[str]) -> None:
    """Warn of the columns among these that no plugin reads either."""
    for_plugins = set(map(plain_header, reader.plugin_columns))
    if unread := [each for each in headers if plain_header(each) not in for_plugins]:
        warn(f"{sheet.name}: columns not read: {', '.join(unread)}")


def _evident_kind(name: str, fields: set[str]) -> str:
    """Tell whether a table holds nodes or pods, from its columns or else from its file's name."""
    file = os.path.basename(name).lower()
    # Each pair is a sign of nodes and a sign of pods. The first pair with only one of the two decides.
    for nodes, pods in (
        (fields & columns.NODE_ONLY, fields & columns.POD_ONLY),
        ("node" in fields and "name" not in fields, "node" in fields and "name" in fields),
        ("node" in file, "pod" in file),
        (False, fields & columns.JOB_ONLY or "job" in file),
    ):
        if bool(nodes) != bool(pods):
            return "Node" if nodes else "Pod"
    raise InputError(
        f"{name}: cannot tell whether its rows are nodes or pods; "
        "add a kind column, put nodes or pods in the file's name, or in Python pass nodes= or pods="
    )


class _Rows(CheckedRows):
    """The rows of one kind in a sheet."""

    def __init__(
        self, sheet: Sheet, headers: dict[str, str], frame: pl.DataFrame, reader: Reader, kind: str
    ) -> None:
        super().__init__(sheet, headers, frame, reader.findings)
        # Plugins can read the columns of jobs too, since no pod's manifest has them.
        read = [header for field, header in headers.items() if field not in columns.JOB_ONLY]
        self._extra_headers = [each for each in sheet.cells.columns if each not in read]
        self._reader = reader
        self._kind = kind
        # A table of both kinds has columns that are empty in all rows of one.
        frame = frame.select(each for each in frame if each.name == "row" or each.null_count() < len(frame))
        name_aliases = ("sn", "node") if kind == "Node" else ("pod",)
        for alias in name_aliases:
            if alias in frame and "name" not in frame:
                frame = frame.rename({alias: "name"})
                self.headers["name"] = headers[alias]
        foreign = columns.POD_ONLY | {"node", "sn"} if kind == "Node" else columns.NODE_ONLY | {"pod"}
        if misplaced := [headers[field] for field in frame.columns if field in foreign]:
            reader.findings.misspelt(
                sheet.name, f"columns not read for a {kind.lower()}: {', '.join(misplaced)}"
            )
        frame = frame.drop(foreign, strict=False)
        if kind == "Node" and (
            unread := [headers[each] for each in frame.columns if each in columns.JOB_ONLY]
        ):
            _warn_of_unread(sheet, reader, unread)
        self.frame = frame.with_columns(
            pl.lit(None, pl.String).alias(field) for field in (*_OWN, "namespace") if field not in frame
        )

    def read(self) -> None:
        """Check the rows' names, and add the rows to the store."""
        if self.frame.is_empty():
            return
        for field in ("name", "namespace", "node", "uid"):
            if self.frame[field].dtype != pl.String:
                raise InputError(f"{self.sheet.name}: column {self.headers[field]} must be text")
        self.frame = self.frame.with_columns(
            pl.col("namespace").fill_null(self._reader.namespace), pl.col("node").replace("<none>", None)
        )
        self.refuse("name", pl.col("name").is_null(), "missing")
        for field in ("name", "namespace", "node"):
            self.refuse(field, ~pl.col(field).str.contains(_NAME), "{} is not a Kubernetes name")
        self.refuse("name", pl.col("name").str.contains(_SUMMARY), "{} looks like a sum; delete the row")
        self.refuse("name", ~pl.struct(KEY).is_first_distinct(), "{} appears twice")
        if self._kind == "Node":
            self._read_nodes()
        else:
            self._read_pods()

    def _read_nodes(self) -> None:
        """Add the rows as nodes. Few nodes are equal in all columns, so each part is parsed on its own."""
        fields = self.frame.columns
        # Of two columns that give one label, the later of these wins.
        labelling = [
            "labels",
            *(each for each in fields if each.startswith(columns.LABEL)),
            *columns.NODE_LABELS,
        ]
        parts = [
            self._parse(Node, Row.node_spec, ["taints", "unschedulable"]),
            self._parse(Node, Row.node_status, list(filter(columns.resource_of, fields))),
            *(self._parse(Node, Row.node_labels, [field]) for field in labelling if field in fields),
        ]
        valid = functools.reduce(operator.and_, (numbers.is_not_null() for _, numbers in parts))
        names = self.frame["name"].filter(valid).to_list()
        specs, statuses, *labelled = (
            map(objects.__getitem__, numbers.filter(valid).to_list()) for objects, numbers in parts
        )
        nodes = _assemble(names, specs, statuses, labelled)
        self._reader.store.manifests.forget("Node", nodes)
        rows = self.frame.filter(valid)
        self._reader.store.extra_node_columns.append((rows["name"], self._extra_cells(rows)))
        self._reader.merge(self.sheet.name, {Node: nodes}, {})

    def _read_pods(self) -> None:
        """Add the rows as a PodTable, with a template for each distinct combination of the shared cells."""
        for namespace in sorted(NAMESPACE.refused(self.frame["namespace"].unique().to_list())):
            self._reader.findings.misspelt(f"{self.sheet.name}: namespace {namespace!r}", NAMESPACE.text)
        self.frame = self.frame.with_columns(placed=pl.col("node").is_not_null())
        job_columns.read_arrivals(self, self._reader.store)
        job_columns.read_durations(self, self._reader.store)
        job_columns.read_counts(self)
        shared = [field for field in self.frame.columns if field not in (*_OWN, *TRACE)]
        templates, numbers = self._parse(Pod, Row.pod, shared)
        self.frame = self.frame.with_columns(template=numbers).drop_nulls("template")
        job_columns.refuse_two_gangs(self, templates)
        rows = self.frame.with_columns(started=None, position=pl.int_range(pl.len()))
        extra = self._extra_cells(rows)
        schema = pl.Schema(SCHEMA | {name: kind for name, kind in TRACE.items() if name in rows})
        rows = rows.select(schema.names()).cast(schema)
        table = PodTable(self.sheet.name, templates, rows if extra is None else rows.with_columns(extra))
        self._reader.merge(self.sheet.name, {}, {}, table)

    def _extra_cells(self, rows: pl.DataFrame) -> pl.Series | None:
        """Return a struct of each row's cells that only plugins read, or None if there is no such column."""
        columns = [self.sheet.cells[header] for header in self._extra_headers]
        plain = [each for each in columns if not each.dtype.is_nested() and not each.dtype.is_object()]
        if not plain:
            return None
        if self.sheet.decimal_comma:
            plain = [each.cast(pl.String).str.replace(_DECIMAL_COMMA, "$1$3.$2$4") for each in plain]
        cells = pl.DataFrame(plain).to_struct(EXTRA)
        is_whole = len(rows) == len(cells)
        return cells if is_whole else cells.gather(self.sheet.numbers.search_sorted(rows["row"]))

    def _parse(
        self, model: type[Node | Pod], parse: Callable[[Row], Json], fields: list[str]
    ) -> tuple[list[Any], pl.Series]:
        """Parse each distinct combination of cells in some fields into an object.

        Return the objects, and for each row the index of its object, or null if its cells are invalid.
        """
        fields = [field for field in fields if field in self.frame]
        # Each row gets the number of the first row with the same cells, and only that one is parsed.
        first = pl.col("row").first()
        frame = self.frame.with_columns(first=first.over(fields) if fields else first)
        objects = []
        valid = []  # the number of each object's row
        for number, *values in frame.filter(pl.col("row") == pl.col("first")).select("row", *fields).rows():
            cells = {field: value for field, value in zip(fields, values, strict=True) if value is not None}
            row = Row(cells, self.sheet.decimal_comma)
            subject = f"row {number}"
            found = parse(row)
            for field, problem in row.problems:
                self._reader.findings.error(
                    f"{self.sheet.name}: {subject}: {self.headers.get(field, field)}: {problem}"
                )
            if row.problems:
                continue
            if obj := self._reader.decode(_encode(found), model, self.sheet.name, subject):
                objects.append(obj)
                valid.append(number)
        numbers = pl.DataFrame({"first": valid}, schema={"first": pl.Int64}).with_row_index("number")
        return objects, frame.select("first").join(numbers, "first", "left", maintain_order="left")["number"]


def _assemble(
    names: list[str], specs: Iterable[Node], statuses: Iterable[Node], labelled: Iterable[Iterable[Node]]
) -> dict[Key, Node]:
    """Build each node from its name and from nodes that hold one part of it. The loops run in C."""
    labels: Iterable[dict[str, str]] = map(dict.fromkeys, repeat([HOSTNAME]), names)
    for each in labelled:
        labels = map(operator.or_, labels, map(operator.attrgetter("metadata.labels"), each))
    metas = build(ObjectMeta, name=names, labels=labels)
    nodes = build(Node, metadata=metas, spec=column(specs, "spec"), status=column(statuses, "status"))
    return dict(zip(zip(repeat(""), names), nodes, strict=True))
