"""The two reasons for which an expression gives no verdicts."""


class InvalidExpression(ValueError):
    """The API server would refuse the expression."""


class UnsupportedExpression(Exception):
    """Kubernetes may run the expression, but vsched cannot, or might not give the same verdicts."""
