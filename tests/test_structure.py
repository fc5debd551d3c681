"""The layout of the Python package and of the crate."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import margrave


def imported_modules(path):
    """The package's modules that a file imports, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "margrave":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("margrave."):
            yield node.module.removeprefix("margrave.")


def test_the_imports_run_one_way():
    root = Path(margrave.__file__).parent
    files = {".".join(p.relative_to(root).with_suffix("").parts): p for p in root.rglob("*.py")}
    # This raises `CycleError` if no module can be placed after all that it imports.
    order = list(
        TopologicalSorter(
            {name: imported_modules(path) for name, path in files.items()}
        ).static_order()
    )
    assert order.index("_conversion") < order.index("_base") < order.index("_search")


def test_each_rust_layer_uses_only_those_declared_before_it():
    root = Path(__file__).parents[1] / "src"
    layers = re.findall(r"^(?:pub )?mod (\w+);", (root / "lib.rs").read_text("utf-8"), re.MULTILINE)
    for place, layer in enumerate(layers[: layers.index("testing")]):
        for path in [*root.glob(f"{layer}.rs"), *root.glob(f"{layer}/**/*.rs")]:
            code = re.sub(r"//.*", "", path.read_text("utf-8").partition("\nmod tests")[0])
            used = re.findall(r"\w+", " ".join(re.findall(r"crate::(\w+|\{[^}]*)", code)))
            assert not set(used) & set(layers[place + 1 :]), path
