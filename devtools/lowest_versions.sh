#!/usr/bin/env bash
# Installs the lowest version that pyproject.toml allows of each dependency, and runs the quick tests.
set -euo pipefail
cd "$(dirname "$0")/.."

python3 -m venv --clear .venv-lowest
. .venv-lowest/bin/activate
python - >.venv-lowest/floors.txt <<'EOF'
import re
import tomllib
from pathlib import Path

for requirement in tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]:
    print(re.sub(r"(\[.*\])?>=([^,]+).*", r"==\2", requirement))
EOF
pip install --quiet -c .venv-lowest/floors.txt -e '.[dev]'
pytest -m "not slow" "$@"
