"""A module for each built-in plugin, under upstream's name: what it packs, and the text of its reasons."""

import importlib

from vsched_kernels.plugins import PLUGINS as _KERNELS

# In the order of the kernels, whose verdicts name a plugin by its position.
_MODULES = [importlib.import_module(f"{__name__}.{each.__name__.rpartition('.')[2]}") for each in _KERNELS]

NAMES: list[str] = [module.NAME for module in _MODULES]
REASONS: list[dict[int, str]] = [module.REASONS for module in _MODULES]
