"""When the loop has to call out for a profile."""

from vsched.config.profile import Config, Profile
from vsched.engine.external.reservations import POINTS as RESERVING
from vsched.framework.plugin import Plugin, implements
from vsched_kernels.state import callbacks


def _scoring(profile: Profile) -> list[Plugin]:
    return [*profile.externals("preScore"), *profile.externals("score")]


def _prioritizes(config: Config) -> bool:
    return any("prioritize" in extender.verbs for extender in config.extenders)


def scores_late(profile: Profile, config: Config) -> bool:
    """Whether any score that Python gives depends on which nodes are feasible, or on what they hold."""
    return _prioritizes(config) or any(
        not plugin.score_kernel and (plugin.reads is None or implements(plugin, "normalize_score"))
        for plugin in _scoring(profile)
    )


def callbacks_of(profile: Profile, config: Config) -> int:
    verbs = {verb for extender in config.extenders for verb in extender.verbs}
    filtering = [*profile.externals("preFilter"), *profile.externals("filter")]
    wanted = {
        callbacks.EXTENDER_FILTER: "filter" in verbs,
        callbacks.EXTENDER_PREEMPT: "preempt" in verbs,
        callbacks.POST_FILTER: bool(profile.externals("postFilter")),
        callbacks.RESERVE: any(map(profile.externals, RESERVING)),
    }
    bits = sum(bit for bit, needed in wanted.items() if needed)
    if (
        bits
        or scores_late(profile, config)
        or any(plugin.reads is None or plugin.filter_kernel for plugin in filtering)
        or any(plugin.score_kernel for plugin in _scoring(profile))
    ):
        bits |= callbacks.ANSWERS_VARY
    return bits | callbacks.ANY if bits or filtering or _scoring(profile) else 0


def scores_externally(profile: Profile, config: Config) -> bool:
    return _prioritizes(config) or bool(_scoring(profile))


def compiled_weight(profile: Profile) -> int:
    return sum(profile.weights[plugin.name] for plugin in profile.externals("score") if plugin.score_kernel)
