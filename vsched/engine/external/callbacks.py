"""Works out what a profile needs Python for, so that the loop calls back only then."""

from vsched.config.profile import Config, Profile
from vsched.engine.external.reservations import RESERVATION_POINTS
from vsched.framework.plugin import CompiledPlugin, Plugin, implements
from vsched_kernels.state import callbacks


def callbacks_of(profile: Profile, config: Config) -> int:
    """Return a profile's `callbacks` field, whose bits `vsched_kernels/state/callbacks.py` explains."""
    bits = 0
    if _has_extender_for(config, "filter"):
        bits |= callbacks.EXTENDER_FILTER
    if _has_extender_for(config, "preempt"):
        bits |= callbacks.EXTENDER_PREEMPT
    if profile.externals("postFilter"):
        bits |= callbacks.POST_FILTER
    if any(map(profile.externals, RESERVATION_POINTS)):
        bits |= callbacks.RESERVE

    filtering = _not_compiled(profile, "preFilter", "filter")
    scoring = _scoring_plugins(profile)
    if (
        bits
        or scores_vary(profile, config)
        or any(plugin.reads is None or plugin.filter_kernel for plugin in filtering)
        or any(plugin.score_kernel for plugin in scoring)
    ):
        bits |= callbacks.ANSWERS_VARY
    if bits or filtering or scoring:
        bits |= callbacks.ANY
    return bits


def scores_vary(profile: Profile, config: Config) -> bool:
    """Return whether any score from Python depends on which nodes are feasible, or on what is on them."""
    return _has_extender_for(config, "prioritize") or any(
        not plugin.score_kernel and (plugin.reads is None or implements(plugin, "normalize_score"))
        for plugin in _scoring_plugins(profile)
    )


def scores_externally(profile: Profile, config: Config) -> bool:
    """Return whether an extender or an external plugin takes part in scoring."""
    scoring = profile.externals("preScore") or profile.externals("score")
    return _has_extender_for(config, "prioritize") or bool(scoring)


def compiled_weight(profile: Profile) -> int:
    """Return the summed weight of the external plugins that score with a compiled function."""
    return sum(
        profile.weights[plugin.name]
        for plugin in profile.externals("score")
        if plugin.score_kernel or isinstance(plugin, CompiledPlugin)
    )


def needs_python(config: Config) -> bool:
    """Return whether a batch needs a `Runtime`. With none but compiled plugins, it does not."""
    return config.extended and any(
        callbacks_of(profile, config) or profile.externals("queueSort") for profile in config.profiles
    )


def _scoring_plugins(profile: Profile) -> list[Plugin]:
    return _not_compiled(profile, "preScore", "score")


def _not_compiled(profile: Profile, *points: str) -> list[Plugin]:
    """Return the external plugins at some extension points, without any `CompiledPlugin`."""
    plugins = (plugin for point in points for plugin in profile.externals(point))
    return [plugin for plugin in plugins if not isinstance(plugin, CompiledPlugin)]


def _has_extender_for(config: Config, verb: str) -> bool:
    return any(verb in extender.verbs for extender in config.extenders)
