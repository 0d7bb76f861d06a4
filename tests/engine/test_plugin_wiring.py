"""The two modules of each built-in plugin agree with each other, and with the configuration's registry."""

import re
from pathlib import Path

import pytest

import vsched_kernels
from vsched.config.registry import BUILTINS
from vsched.plugins import PLUGINS, protocol
from vsched_kernels import plugins as kernels
from vsched_kernels.compiler.callees import Kernel

# The engine itself does what these do.
WITHOUT_MODULES = {
    "SchedulingGates",
    "PrioritySort",
    "DefaultPreemption",
    "DefaultBinder",
}
POINT_OF_HOOK = {
    "pre_filter": "preFilter",
    "filter_node": "filter",
    "post_filter": "postFilter",
    "score_node": "score",
}

each_plugin = pytest.mark.parametrize(
    ("plugin", "module"),
    list(zip(PLUGINS, kernels.PLUGINS, strict=True)),
    ids=[each.NAME for each in PLUGINS],
)


def test_both_registries_list_the_same_plugins():
    assert {plugin.NAME for plugin in PLUGINS} == BUILTINS.keys() - WITHOUT_MODULES


@each_plugin
def test_each_hook_has_its_extension_point(plugin, module):
    needed = {point for hook, point in POINT_OF_HOOK.items() if hasattr(module, hook)}
    assert needed <= set(BUILTINS[plugin.NAME].points)


@each_plugin
def test_a_plugin_has_reasons_if_and_only_if_it_filters(plugin, module):
    has_reasons = bool(plugin.REASONS) or plugin.word_reasons is not protocol.word_reasons
    assert has_reasons == hasattr(module, "filter_node")


@each_plugin
def test_a_public_kernel_is_a_hook_or_serves_another_module(plugin, module):
    """A misspelt hook would otherwise never run."""
    folder = Path(vsched_kernels.__file__).parent
    elsewhere = "".join(path.read_text() for path in folder.rglob("*.py") if path != Path(module.__file__))
    unused = [
        name
        for name, value in vars(module).items()
        if isinstance(value, Kernel)
        and value.py_func.__module__ == module.__name__
        and not name.startswith("_")
        and not re.search(rf"\b{name}\(", elsewhere)
    ]
    assert unused == []
