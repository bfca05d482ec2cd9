"""What the folders of a published dataset say: which files are data, and of which class."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping

from han_model.errors import UsageError
from pipeline.storage import in_parallel, store_for

_PROSE = frozenset(
    stem + extension
    for stem in ["readme", "license", "licence", "copying", "notice", "citation", "changelog"]
    for extension in ["", ".md", ".txt"]
)
_METADATA = frozenset(
    f"{stem}.json"
    for stem in "dataset_info dataset_infos dataset_dict state dataset-metadata datapackage "  # noqa: SIM905
    "croissant metadata manifest schema".split()
)
_SPLITS = frozenset(["train", "training", "test", "testing", "dev", "val", "valid", "validation"])
_UNLABELLED = frozenset(["unsup", "unlabelled", "unlabeled"])
TABLES_CHECKED = 100  # each costs a few requests


def is_description(name: str) -> bool:
    """Whether a file of this name usually describes the data beside it."""
    return (folded := name.lower()) in _PROSE or folded in _METADATA


def is_document(name: str, depth: int, named: bool, formats: set[str]) -> bool:
    """Whether such a file is data after all, given the `formats` of the other files.

    A README within a tree of documents is one of them.
    """
    if name.lower() in _METADATA:
        return named and formats <= {"jsonl"}
    return (named or depth > 0) and formats <= {"text", "lines"}


def table_folder(folder: str) -> str:
    """The folder above its partitions."""
    while "=" in (parts := folder.rpartition("/"))[2]:
        folder = parts[0]
    return folder


def refuse_versioned_tables(folders: Iterable[str]) -> None:
    """Only a table's log can tell its current files from those that updates have replaced."""

    def kind_of(folder: str) -> str | None:
        store, (parent, _, name) = store_for(folder), folder.rpartition("/")
        with contextlib.suppress(
            PermissionError, NotADirectoryError
        ):  # rights may end at the files
            # With column mapping, Delta scatters its files over folders of two letters.
            if any(
                store.sizes(f"{one}/_delta_log") for one in [folder, parent][: 1 + (len(name) == 2)]
            ):
                return "Delta"
            if store.sizes(f"{folder}/.hoodie"):
                return "Hudi"
            if name == "data" and any(store.find(f"{parent}/metadata/*.metadata.json")):
                return "Iceberg"
        return None

    folders = sorted(folders)
    for folder, kind in zip(folders, in_parallel(kind_of, folders), strict=True):
        if kind:
            raise UsageError(
                f"{folder} belongs to a table of {kind}'s, which keeps superseded files beside the "
                "current ones, so deleted and updated rows would be labelled too: export the "
                "table as plain Parquet, or name its current files one by one"
            )


def folder_labels(roots: Mapping[str, str]) -> dict[str, str]:
    """The class of each text file, from the input folder that each is under, or else is in.

    It is the first folder below that, not counting one such as `train` that only holds classes.
    """
    below = {path: path[len(root) :].split("/")[1:-1] for path, root in roots.items()}
    holders = {(roots[path], *one[:n]) for path, one in below.items() for n in range(len(one))}
    balance = Counter[str]()  # an input that itself has most of its files is one class
    for path, folders in below.items():
        balance[roots[path]] += 1 if folders else -1
    labels = {}
    for path, folders in below.items():
        root = roots[path]
        classes = (
            folder
            for depth, folder in enumerate(folders, 1)
            if not (folder.lower() in _SPLITS and (root, *folders[:depth]) in holders)
        )
        label = next(classes, "") if balance[root] > 0 else root.rpartition("/")[2]
        if label and label.lower() not in _UNLABELLED:
            labels[path] = label
    return labels if len(set(labels.values())) > 1 else {}
