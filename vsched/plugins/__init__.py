"""The Python half of each built-in plugin: what it packs, how its state is sized, and how it is explained.

Each module has the name of its kernels' module, and `vsched_kernels/plugins/registry.py` lists both.
`protocol.py` says what a module may define. The rest of vsched goes through `PLUGINS`.
"""

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields

from vsched.columns.catalog import Catalog
from vsched.config.profile import Profile
from vsched.plugins import protocol
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import Suggestion
from vsched.plugins.protocol import PodRules
from vsched_kernels.plugins.registry import MODULES
from vsched_kernels.state import State


@dataclass(frozen=True)
class BuiltinPlugin:
    """One plugin's module, with the protocol's default for each name that the module leaves out."""

    NAME: str
    REASONS: dict[int, str]
    IDLE_WITHOUT: str | None
    pack_shape: Callable[[Catalog, PodRules], dict[str, int]]
    configure: Callable[[State, Catalog, Sequence[Profile]], None]
    resize: Callable[[State, Sizes], Needs]
    grow_buffers: Callable[[State], None]
    word_reasons: Callable[[Catalog, int, int], list[str] | None]
    word_error: Callable[[Catalog, int, int], str]
    explain: Callable[[CycleView], Explainer | None]
    suggest: Callable[[CycleView, dict[int, list[Detail]]], Iterable[Suggestion]]

    def reasons(self, catalog: Catalog, bits: int, scalar_requests: int) -> list[str]:
        """Return kube-scheduler's words for the reason bits of a status from this plugin."""
        worded = self.word_reasons(catalog, bits, scalar_requests)
        return worded or [text for bit, text in self.REASONS.items() if bits & bit]


def _load(name: str) -> BuiltinPlugin:
    defined = vars(protocol) | vars(importlib.import_module(f"{__name__}.{name}"))
    return BuiltinPlugin(**{field.name: defined[field.name] for field in fields(BuiltinPlugin)})


# By number, which is how a filter's status names its plugin.
PLUGINS = [_load(name) for name in MODULES]
