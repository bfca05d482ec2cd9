"""The rules that keep the source in order, read from the source itself."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Each part may import only those after it.
ORDER = [
    f"{package}.{part}"
    for package, parts in {
        "pipeline": "cli report job graph runners stages output monitoring planning formats "
        "storage",
        "han_model": "training evaluation classifier frozen prediction display summary network "
        "checkpoint kernels text runtime errors",
    }.items()
    for part in parts.split()
]
MAY_IMPORT_BEAM = r"pipeline\.(stages|runners|graph|storage\.(__init__|gcs|s3|options))"
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for package in ("pipeline", "han_model")
    for path in (ROOT / package).rglob("*.py")
    if path != ROOT / package / "__init__.py"  # the public names, which are imported on first use
}


def imports(module):
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(name):
    return ".".join(name.split(".")[:2])


def test_every_module_has_its_place():
    assert set(map(part_of, MODULES)) == set(ORDER)


def test_imports_run_one_way():
    upward = [
        (module, name)
        for module in MODULES
        for name in imports(module)
        if part_of(name) in ORDER[: ORDER.index(part_of(module))]
    ]
    assert upward == []


@pytest.mark.parametrize(
    "library, allowed", [("apache_beam", MAY_IMPORT_BEAM), ("torch", r"han_model\.")]
)
def test_heavy_libraries_stay_where_they_belong(library, allowed):
    users = [one for one in MODULES if any(name.startswith(library) for name in imports(one))]
    assert users
    assert [one for one in users if not re.match(allowed, one)] == []


def test_only_the_command_line_spells_a_flag():
    spelt = {
        module
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w\]-])--[a-z]", str(node.value))
    }
    # The stores define one option of Beam's, and Beam takes its options as flags.
    assert set(map(part_of, spelt - {"pipeline.storage.options"})) == {"pipeline.cli"}
