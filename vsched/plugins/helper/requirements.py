"""Words the requirements of node selectors, for explanations."""

from vsched.objects.selectors import NodeRequirement


def describe_requirement(wanted: NodeRequirement) -> str:
    """Return a requirement much as kubectl would write it."""
    values = wanted.values or ()
    if wanted.operator == "In" and len(values) == 1:
        return f"{wanted.key}={values[0]}"
    return f"{wanted.key} {wanted.operator}" + (f" ({', '.join(values)})" if values else "")
