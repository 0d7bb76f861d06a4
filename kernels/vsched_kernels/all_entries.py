"""Lists every kernel that Python calls, for compiling them all at once."""

from typing import Any

from vsched_kernels import entries
from vsched_kernels.compiler import Entry
from vsched_kernels.quota import entries as quota_entries
from vsched_kernels.replay import entries as replay_entries

ALL_ENTRIES: tuple[Entry[..., Any], ...] = (*entries.ALL, *quota_entries.ALL, *replay_entries.ALL)
