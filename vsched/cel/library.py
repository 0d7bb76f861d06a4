"""Sets up cel-expr-python, the CEL project's binding of its C++ runtime. Only this module imports it."""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Any

from vsched.cel.errors import UnsupportedExpression
from vsched.cel.functions import OPAQUE_TYPES, OVERLOADS, QUANTITY, Overload, call

# The one Python function that the library calls. It takes a list: a name in OVERLOADS, then the arguments.
CALL_PYTHON = "@python"
_STRINGS_VERSION = 2  # of the extension, as Kubernetes has it


@cache
def checker() -> Any:
    """Return the environment that parses expressions, and checks their types as Kubernetes declares them."""
    return _environment(chain.from_iterable(OVERLOADS.values()), QUANTITY)


@cache
def runtime() -> Any:
    """Return the environment that runs expressions. It cannot tell opaque types apart, so Python does."""
    return _environment([Overload(CALL_PYTHON, ("list",), "dyn", lambda items: call(*items))], "bytes")


def _environment(overloads: Iterable[Overload], capacity_type: str) -> Any:
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
    except ImportError as error:
        raise UnsupportedExpression(
            f"the CEL library cannot be imported ({error}): pip install cel-expr-python, "
            "under a version of Python for which it has a wheel"
        ) from None

    def declared(name: str) -> cel.Type:
        if name in OPAQUE_TYPES.values():
            return cel.Type.AbstractType(name)
        return cel.Type.LIST if name == "list" else getattr(cel.Type, name.upper())

    def by_domain(name: str) -> cel.Type:
        return cel.Type.Map(cel.Type.STRING, cel.Type.Map(cel.Type.STRING, declared(name)))

    functions: dict[str, list[cel.Overload]] = {}
    for at, (name, parameters, result, run) in enumerate(overloads):
        signature = declared(result), list(map(declared, parameters)), name.startswith(".")
        functions.setdefault(name.lstrip("."), []).append(cel.Overload(f"{name}#{at}", *signature, run))
    return cel.NewEnv(
        # The type of `device` itself could be declared only as a protocol buffer.
        variables={
            "device.driver": cel.Type.STRING,
            "device.allowMultipleAllocations": cel.Type.BOOL,
            "device.attributes": by_domain("dyn"),
            "device.capacity": by_domain(capacity_type),
        },
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(_STRINGS_VERSION),
        ],
        functions=[cel.FunctionDecl(name, declarations) for name, declarations in functions.items()],
    )
