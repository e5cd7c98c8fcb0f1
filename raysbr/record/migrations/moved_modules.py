"""Format 1 stored users' models as source that may import modules which have moved since."""

import ast
import re
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent.parent


@cache
def _new_names() -> dict[str, str]:
    """Each module of `data` and `models` kept its own name, one level further down."""
    files = [*_PACKAGE.glob("data/*/[a-z]*.py"), *_PACKAGE.glob("models/*/[a-z]*.py")]
    parts = (file.relative_to(_PACKAGE).with_suffix("").parts for file in files)
    return {f"raysbr.{top}.{name}": f"raysbr.{top}.{sub}.{name}" for top, sub, name in parts}


class _FromPackage(ast.NodeTransformer):
    """`from raysbr.models import blocks` names a moved module in two pieces."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.ImportFrom]:
        imports = []
        for alias in node.names:
            moved = _new_names().get(f"{node.module}.{alias.name}", "")
            imports.append(
                ast.ImportFrom(moved.rpartition(".")[0] or node.module, [alias], node.level)
            )
        return imports


def with_todays_imports(source: str) -> str:
    try:
        source = ast.unparse(_FromPackage().visit(ast.parse(source)))
    except (SyntaxError, ValueError):
        return source  # Importing it reports the line.
    return re.sub(r"\braysbr\.\w+\.\w+", lambda name: _new_names().get(name[0], name[0]), source)
