"""Write the files that are made from the models, or with --check fail if one is out of date.

Each module in `generators/` has a function `files()` that maps paths in the repository to their content.
"""

import runpy
import sys
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent


def main() -> None:
    stale = []
    for generator in sorted(SCRIPTS.glob("generators/*.py")):
        for name, content in runpy.run_path(str(generator))["files"]().items():
            path = SCRIPTS.parent / name
            if path.exists() and path.read_text(encoding="utf-8") == content:
                continue
            if "--check" in sys.argv:
                stale.append(name)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content, encoding="utf-8")
    if stale:
        sys.exit(f"out of date: {', '.join(stale)}; run `make generate`")


if __name__ == "__main__":
    main()
