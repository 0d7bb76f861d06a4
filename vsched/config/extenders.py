"""Make the extenders of a configuration, validated as upstream does."""

from collections.abc import Sequence

from vsched.config.args import check_name
from vsched.config.schema import invalid
from vsched.framework.extender import Extender, ExtenderError
from vsched.framework.http.settings import ExtenderConfig
from vsched.objects.requests import is_extended


def make_extenders(entries: Sequence[ExtenderConfig]) -> tuple[Extender, ...]:
    """Check the entries of `extenders` and return a client for each. No extender is called yet."""
    if not entries:
        return ()
    from vsched.framework.http.extender import HTTPExtender

    if sum(bool(entry.bind_verb) for entry in entries) > 1:
        raise invalid("extenders", "only one extender can have a bindVerb")
    made = []
    managed = set()  # the resources of all extenders so far
    for index, entry in enumerate(entries):
        path = f"extenders[{index}]"
        if entry.prioritize_verb and not entry.weight:
            raise invalid(f"{path}.weight", "must be positive when there is a prioritizeVerb")
        for position, resource in enumerate(entry.managed_resources):
            name = resource.name
            where = f"{path}.managedResources[{position}].name"
            check_name(name, where)
            if not is_extended(name):
                raise invalid(where, f"{name!r} is not an extended resource")
            if name in managed:
                raise invalid(where, f"{name!r} is listed twice")
            managed.add(name)
        try:
            made.append(HTTPExtender(entry))
        except ExtenderError as error:
            raise invalid(path, str(error)) from None
    return tuple(made)


def ignored_resources(entries: Sequence[ExtenderConfig]) -> frozenset[str]:
    """Return the resources that extenders manage and that NodeResourcesFit is not to check."""
    return frozenset(
        resource.name
        for entry in entries
        for resource in entry.managed_resources
        if resource.ignored_by_scheduler
    )
