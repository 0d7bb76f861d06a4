"""Fit a configuration, which is loaded apart from any cluster, to one release of Kubernetes."""

from dataclasses import replace

from vsched.config.merge import check_stages
from vsched.config.profile import Config, Profile
from vsched.config.registry import BUILTINS
from vsched.errors import ConfigError
from vsched.features import Features

# VolumeBinding's curve where none is configured: the less of its storage a claim uses, the better.
_DEFAULT_VOLUME_SHAPE = ((0, 10), (100, 0))


def for_release(config: Config, features: Features) -> Config:
    """Return a configuration with a release's defaults, and without the plugins and scores that it lacks.

    Raises ConfigError if one of those that it has is enabled in part, in a way that would fail every pod.
    """
    return replace(config, profiles=tuple(_profile(each, features) for each in config.profiles))


def _profile(profile: Profile, features: Features) -> Profile:
    """Return one profile as the release runs it."""

    def runs(name: str, point: str) -> bool:
        builtin = BUILTINS.get(name)
        switches = (builtin.switch, builtin.score_switch if point == "score" else None) if builtin else ()
        return all(getattr(features, switch) for switch in switches if switch)

    plugins = {
        point: tuple(name for name in names if runs(name, point)) for point, names in profile.plugins.items()
    }
    try:
        check_stages(plugins, [name for name, builtin in BUILTINS.items() if builtin.switch], "plugins")
    except ConfigError as error:
        raise ConfigError(
            f"profile {profile.scheduler_name}, in Kubernetes {features.version}: {error}"
        ) from None
    weights = {name: profile.weights[name] for name in plugins["score"]}
    shape = profile.volume_shape or (_DEFAULT_VOLUME_SHAPE if features.scores_volume_capacity else ())
    return replace(profile, plugins=plugins, weights=weights, volume_shape=shape)
