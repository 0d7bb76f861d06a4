"""The specs of ResourceClaims: requests and constraints."""

from bench.differential.generator.devices.classes import (
    ANY_CLASS,
    FABRIC_DRIVER,
    FAILING_CLASS,
    FAILING_SELECTORS,
    GPU_DRIVER,
    PCIE_ROOT,
    SELECTORS,
    selectors,
)
from bench.differential.generator.devices.devices import TAINTS
from bench.differential.generator.dice import Dice
from vsched.benchmark.client import Object

_TOO_MANY = 33  # devices for one claim
# For each class, the attributes that a constraint may name.
_ATTRIBUTES = {
    "gpu": (f"{GPU_DRIVER}/numa", f"{GPU_DRIVER}/firmware", f"{GPU_DRIVER}/ecc", PCIE_ROOT, PCIE_ROOT),
    "mig": (f"{GPU_DRIVER}/parent", f"{GPU_DRIVER}/profile"),
    "link": (f"{FABRIC_DRIVER}/switch",),
}


def random_claim_spec(dice: Dice, *, may_fail: bool) -> Object:
    """Return a claim's spec. With `may_fail`, one of its requests may have the cluster's fault."""
    requests = [
        _request(dice, f"r{number}") for number in range(dice.weighted({0: 0.1, 1: 7, 2: 2.5, 3: 0.4}))
    ]
    constraints = [
        _constraint(dice, requests) for _ in dice.few() if requests and dice.has("constraints", 0.35)
    ]
    constraints = [each for each in constraints if each]
    if may_fail and requests:
        constraints = _add_fault(dice, requests) or constraints
    return {"devices": {"requests": requests} | ({"constraints": constraints} if constraints else {})}


def _request(dice: Dice, name: str) -> Object:
    """Return a request, exact or with alternatives."""
    if not dice.has("alternatives", 0.4):
        exactly = _exact_request(dice, may_ask_all=True)
        if dice.has("admin_access", 0.2):
            exactly["adminAccess"] = True
        return {"name": name, "exactly": exactly}
    # 1.34 miscounts an alternative for all devices, unless it is the first.
    alternatives = [
        {"name": f"a{number}", **_exact_request(dice, may_ask_all=number == 0 or dice.has("overlap"))}
        for number in range(dice.randint(1, 3))
    ]
    if dice.chance(0.06):
        alternatives.insert(1, {"name": "greedy", "deviceClassName": "gpu", "count": _TOO_MANY})
    return {"name": name, "firstAvailable": alternatives}


def _exact_request(dice: Dice, *, may_ask_all: bool) -> Object:
    """Return the fields that an exact request and an alternative share."""
    weights = {"gpu": 6, "mig": 2, "nic": 2.5}
    if dice.has("network_pools"):
        weights |= {"link": 2.5, "seat": 1}
    device_class = dice.weighted(weights)
    request: Object = {"deviceClassName": device_class}
    if dice.chance(0.35):
        request["selectors"] = selectors(*(dice.choice(SELECTORS[device_class]) for _ in dice.few()))
    elif dice.has("overlap", 0.05):
        request["deviceClassName"] = ANY_CLASS
    elif dice.has("missing", 0.06):
        request["deviceClassName"] = "absent"

    # There may be many of these, and 1.34 tries every permutation of a request's devices.
    if request["deviceClassName"] not in ("seat", ANY_CLASS):
        if may_ask_all and dice.has("all", 0.2):
            request["allocationMode"] = "All"
        elif dice.chance(0.4):
            request["count"] = dice.choice((1, 2, 2, 2, 3))
    if dice.has("device_taints", 0.5):
        request["tolerations"] = [_toleration(dice) for _ in dice.few()]
    if device_class == "nic" and dice.has("shared_devices", 0.75):
        amounts = {"bandwidth": dice.choice(("500M", "1G", "2500M", "4G", "7G"))}
        request["capacity"] = {"requests": amounts | ({"queues": "2"} if dice.chance(0.15) else {})}
    elif device_class in ("gpu", "mig") and dice.has("shared_devices", 0.4):
        request["capacity"] = {"requests": {"memory": dice.choice(("8Gi", "20Gi", "30Gi"))}}
    return request


def _toleration(dice: Dice) -> Object:
    key, value = dice.choice(TAINTS)
    forms: list[Object] = [
        {"operator": "Exists"},
        {"key": key, "operator": "Exists"},
        {"key": key, "value": value},
    ]
    return dice.choice(forms) | dice.choice(({}, {}, {"effect": "NoSchedule"}, {"effect": "NoExecute"}))


def _constraint(dice: Dice, requests: list[Object]) -> Object | None:
    """Return a constraint on some requests, but on none for all devices, where it would be an error."""
    options = _options(requests)
    counted = [name for name, option in options.items() if "allocationMode" not in option]
    if not counted:
        return None
    names = dice.some(counted, 1, 3)
    classes = [options[name]["deviceClassName"] for name in names]
    attribute = (
        dice.choice(_ATTRIBUTES.get(classes[0], (PCIE_ROOT,))) if len(set(classes)) == 1 else PCIE_ROOT
    )
    constraint: Object = {
        "distinctAttribute" if dice.has("shared_devices", 0.4) else "matchAttribute": attribute
    }
    if len(counted) < len(options) or dice.chance(0.3):
        constraint["requests"] = names
    elif dice.chance(0.4):
        constraint["requests"] = sorted({name.partition("/")[0] for name in names})
    return constraint


def _add_fault(dice: Dice, requests: list[Object]) -> list[Object]:
    """Give one request what the cluster's fault needs, and return any constraints that it must have."""
    gpus = [option for option in _options(requests).values() if option["deviceClassName"] == "gpu"]
    if gpus and dice.has("selector_errors", 0.7):
        option = dice.choice(gpus)
        if dice.chance(0.3):
            option["deviceClassName"] = FAILING_CLASS
        else:
            option["selectors"] = option.get("selectors", []) + selectors(dice.choice(FAILING_SELECTORS))
    elif dice.has("oversized_claims", 0.15) and all(
        "allocationMode" not in each for each in _options(requests).values()
    ):
        requests.append({"name": "many", "exactly": {"deviceClassName": "gpu", "count": _TOO_MANY - 1}})
    elif len(requests) == 1 and "exactly" in requests[0] and dice.has("mixed_models", 0.3):
        requests[0]["exactly"] = {"deviceClassName": "gpu", "allocationMode": "All"}
        return [{"matchAttribute": f"{GPU_DRIVER}/model"}]
    return []


def _options(requests: list[Object]) -> dict[str, Object]:
    """Return the exact requests and the alternatives, by the names that constraints give them."""
    options = {}
    for request in requests:
        if "exactly" in request:
            options[request["name"]] = request["exactly"]
        for alternative in request.get("firstAvailable", []):
            options[f"{request['name']}/{alternative['name']}"] = alternative
    return options
