"""Folders and wildcards, matched one name at a time, so that disks and buckets agree."""

from fnmatch import fnmatchcase

# What is left to match at some point of a path: after `**` there can be several ways on. The empty
# tuple has matched, and takes every visible file from there down.
Patterns = frozenset[tuple[str, ...]]
MATCHED: Patterns = frozenset({()})
_NONE: Patterns = frozenset()
# Dot files, and markers such as _SUCCESS. Only a pattern that starts alike takes them.
_HIDDEN = (".", "_")


def parse(pattern: str) -> Patterns:
    *folders, last = pattern.split("/")
    return frozenset({(*filter(None, folders), "*" if last in ("", "**") else last)})


def enter(patterns: Patterns, name: str) -> Patterns:
    """What is left to match below the file or folder of this name. Empty if nothing there can."""
    if patterns is MATCHED:
        return _NONE if _is_hidden(name) else MATCHED
    left: set[tuple[str, ...]] = set()
    for pattern in patterns:
        wanted, rest = pattern[0] if pattern else "*", pattern[1:]
        if wanted == "**":
            left |= enter(frozenset({rest}), name)
            wanted, rest = "*", pattern
        fits = name == wanted or fnmatchcase(name, wanted)
        if fits and (wanted.startswith(_HIDDEN) or not _is_hidden(name)):
            left.add(rest)
    return MATCHED if left == MATCHED else frozenset(left)


def _is_hidden(name: str) -> bool:
    is_partition = name.startswith("_") and "=" in name  # as Spark takes _dt=2026
    return name.startswith(_HIDDEN) and not is_partition
