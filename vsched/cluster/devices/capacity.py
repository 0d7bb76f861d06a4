"""How much of a device's capacities a request consumes. Amounts are in thousandths."""

from vsched.objects.devices import Capacity, Device, RequestPolicy
from vsched.objects.quantity import Quantity, millis, units
from vsched.objects.resource_claims import ExactRequest

# A larger amount counts as this, which is over 60 PiB, so that sums of amounts fit in 64 bits.
_LARGEST_AMOUNT = 2**56


def thousandths(quantity: Quantity) -> int:
    """Return a valid quantity as the kernels count it."""
    return min(millis(quantity), _LARGEST_AMOUNT)


def consumed(request: ExactRequest, device: Device) -> dict[str, int] | None:
    """Return what a request takes of each of a device's capacities, or None if the device cannot serve it.

    The names are sorted. Only a device that allows multiple allocations keeps the rest for other requests.
    """
    wanted = (request.capacity.requests if request.capacity else None) or {}
    capacities = device.capacity or {}
    if not wanted.keys() <= capacities.keys():
        return None
    amounts = {}
    for name, capacity in sorted(capacities.items()):
        amount = _rounded(thousandths(wanted[name]), capacity) if name in wanted else _default(capacity)
        if amount is None or amount > thousandths(capacity.value):
            return None
        amounts[name] = amount
    return amounts


def _default(capacity: Capacity) -> int:
    """Return what a request takes of a capacity that it does not name."""
    default = capacity.request_policy.default if capacity.request_policy else None
    return thousandths(capacity.value if default is None else default)


def _rounded(amount: int, capacity: Capacity) -> int | None:
    """Return the least amount, at or above this one, that a capacity's policy allows; or None."""
    policy = capacity.request_policy or RequestPolicy()
    if policy.valid_values:
        return next((each for each in map(thousandths, policy.valid_values) if each >= amount), None)
    valid = policy.valid_range
    if valid is None or valid.min is None:
        return amount
    least = thousandths(valid.min)
    if amount < least:
        return least
    if valid.step is not None and (step := units(thousandths(valid.step))):
        # Upstream steps in whole units.
        amount = 1000 * (units(least) - (units(least) - units(amount)) // step * step)
    return None if valid.max is not None and amount > thousandths(valid.max) else amount
