"""NodeCost, a score plugin that goes by the price of nodes."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod


class NodeCost(Plugin):
    """Prefer cheap nodes.

    score = 100 * (dearest - price) / (dearest - cheapest), over all nodes

    A node's price is its value of `label`, or with `prices` what that table says for the value. With `per`,
    the price is divided by the node's allocatable amount of that resource. A node with no price gets 0.
    """

    reads = ()

    def __init__(
        self,
        label: str = "node.kubernetes.io/instance-type",
        prices: Mapping[str, float] | None = None,
        per: str = "node",
    ) -> None:
        if prices is None and label == "node.kubernetes.io/instance-type":
            raise ValueError("give prices by instance type, or a label that holds each node's price")
        if not (isinstance(label, str) and isinstance(per, str) and isinstance(prices, Mapping | None)):
            raise ValueError("label and per must be strings, and prices a mapping")
        self.label = label
        self.per = per
        self.prices = None if prices is None else {str(key): _price(prices[key]) for key in prices}

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.float64]:
        """Score each node by its price. Raise ValueError if none has a price."""
        values, which = np.unique(nodes.label(self.label), return_inverse=True)
        prices = np.array([self._price_of(value) for value in values.tolist()])[which]
        if self.per != "node":
            amounts = nodes.allocatable(self.per)
            prices = prices / np.where(amounts > 0, amounts, np.nan)
        if np.isnan(prices).all():
            raise ValueError(f"no node has a price per {self.per} by its label {self.label}")
        cheapest, dearest = np.nanmin(prices), np.nanmax(prices)
        if dearest == cheapest:
            return np.where(np.isnan(prices), 0.0, 100.0)
        share = (dearest - prices) / (dearest - cheapest)
        return np.asarray(np.nan_to_num(np.round(100 * share)))

    def _price_of(self, value: str) -> float:
        """Return the price for a value of the label, or NaN if there is none."""
        if self.prices is not None:
            return self.prices.get(value, math.nan)
        return _price(value) if value else math.nan


def _price(given: str | float) -> float:
    """Return a price as a number, or raise ValueError."""
    try:
        price = float(given)
    except (TypeError, ValueError):
        price = math.nan
    if not 0 <= price < math.inf:
        raise ValueError(f"{given!r} is not a price")
    return price
