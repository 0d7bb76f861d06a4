"""When the loop has to call out for a profile."""

from vsched.config.profile import Config, Profile
from vsched.engine.external.reservations import POINTS as RESERVING
from vsched.framework.plugin import Plugin
from vsched_kernels import hooks
from vsched_kernels.tables import LARGEST


def scores_late(plugin: Plugin) -> bool:
    """Whether its scores depend on which nodes are feasible, or on what they hold."""
    return plugin.score_kernel is None and (plugin.reads is None or plugin.implements("normalize_score"))


def hooks_of(profile: Profile, config: Config) -> int:
    verbs = {verb for extender in config.extenders for verb in extender.verbs}
    filtering = [*profile.externals("preFilter"), *profile.externals("filter")]
    each = any(
        plugin.reads is None and not (plugin.filter_kernel and not plugin.implements("pre_filter"))
        for plugin in filtering
    )
    wanted = {
        hooks.ANSWER_EACH: each,
        hooks.NARROW: "filter" in verbs,
        hooks.SCORE: "prioritize" in verbs
        or any(map(scores_late, profile.externals("preScore") + profile.externals("score"))),
        hooks.PREEMPT: "preempt" in verbs,
        hooks.POST_FILTER: bool(profile.externals("postFilter")),
        hooks.RESERVE: any(map(profile.externals, RESERVING)),
    }
    bits = sum(bit for bit, needed in wanted.items() if needed)
    compiled = any(plugin.filter_kernel or plugin.score_kernel for plugin in profile.external.values())
    if bits or compiled:
        bits |= hooks.CHANGING
    return bits | hooks.ANSWER if bits or filtering or profile.externals("score") else 0


def bonus_weight(profile: Profile, config: Config) -> int:
    if any("prioritize" in extender.verbs for extender in config.extenders):
        return LARGEST // 2
    return sum(profile.weights[plugin.name] for plugin in profile.externals("score")) or int(
        bool(profile.externals("preScore"))
    )
