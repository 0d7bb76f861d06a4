"""Puts the answer of `compare` into sentences and tables, for the terminal and the HTML page."""

import polars as pl

from vsched.objects.quantity import format_amount
from vsched.report.frames import POD
from vsched.report.layout import some
from vsched.report.sections import Section, format_cell
from vsched.report.text import counted
from vsched.whatif.compare.variants import Comparison


def of_comparison(found: Comparison) -> list[Section]:
    """Name the best variants, show their measures side by side, and list the pods that differ."""
    variants = found.variants
    # Users name the variants. The space keeps such a heading from colliding with "measure" or "pod".
    headings = {name: f"{name} " for name in variants["variant"]}
    rows = [[measure, *values] for measure, values in (_measures(variants) | _devices_in_use(found)).items()]
    measures = pl.DataFrame(rows, ["measure", *headings.values()], orient="row")
    pods = _differing_pods(found.differences, headings)
    best = variants.filter(pl.struct("unplaced", "preempted").rank("min") == 1)["variant"].to_list()
    winner = "All leave as many pods unplaced" if len(best) == len(variants) else f"Best: {some(best)}"
    return [
        Section(f"{winner}. {counted(len(pods), 'pod')} {'differs' if len(pods) == 1 else 'differ'}."),
        Section("Side by side:", measures, whole=True),
        Section("Pods that differ:", pods),
    ]


def _measures(variants: pl.DataFrame) -> dict[str, list[str]]:
    """Return each measure's label, with its text for each variant. A resource that none has is left out."""
    measures = {}
    for name in ("pending", "placed", "unplaced", "preempted", "nodes", "nodes_used"):
        measures[name.replace("_", " ")] = list(map(format_cell, variants[name]))
    for resource in ("cpu", "memory", "gpu"):
        shares = variants[f"{resource}_share"]
        if shares.count():
            measures[f"{resource} requested"] = list(map(_percentage, shares))
            for name in ("free", "stranded", "unplaced"):
                amounts = variants[f"{name}_{resource}"]
                if name != "unplaced" or amounts.sum():
                    measures[f"{resource} {name}"] = [
                        "-" if amount is None else format_amount(resource, int(amount)) for amount in amounts
                    ]
    measures["zone skew"] = list(map(_percentage, variants["zone_skew"]))
    return measures


def _devices_in_use(found: Comparison) -> dict[str, list[str]]:
    """Return a label for each DeviceClass, with how many of its devices are in use under each variant."""
    texts = {
        (name, variant): f"{after:,} of {devices:,}"
        for variant, name, devices, _, after in found.devices.rows()
    }
    return {
        f"{name} devices in use": [texts.get((name, variant), "-") for variant in found.variants["variant"]]
        for name in sorted({name for name, _ in texts})
    }


def _differing_pods(differences: pl.DataFrame, headings: dict[str, str]) -> pl.DataFrame:
    """Return a row for each pod, with its node or else its status under each variant's heading.

    Pods that some variant leaves unplaced come first.
    """
    placed_everywhere = pl.col("node").is_not_null().all().over("pod")
    cells = differences.select(POD, pl.col("variant").replace(headings), "node", "status")
    cells = cells.sort(placed_everywhere, maintain_order=True).with_columns(
        text=pl.coalesce("node", "status")
    )
    pods = cells.pivot("variant", index="pod", values="text")
    return pods.select("pod", *(heading for heading in headings.values() if heading in pods))


def _percentage(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
