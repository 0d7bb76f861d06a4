"""Device selectors in CEL. The library that runs them is imported only when the first one is compiled."""

from vsched.cel.device_list import FAILS, NO, YES, DeviceList
from vsched.cel.errors import InvalidExpression, UnsupportedExpression

__all__ = ["FAILS", "NO", "YES", "DeviceList", "InvalidExpression", "UnsupportedExpression"]
