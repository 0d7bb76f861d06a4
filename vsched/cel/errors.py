"""The two reasons for which an expression gives no verdicts."""


class InvalidExpression(ValueError):
    """The API server would refuse the expression."""


class UnsupportedExpression(Exception):
    """Kubernetes may run the expression, but vsched cannot, or might not give the same verdicts."""


def unsupported_list(attribute: str) -> UnsupportedExpression:
    """Return the error for a use of an attribute whose value is a list."""
    return UnsupportedExpression(f"the attribute {attribute} is a list, which vsched does not model")
