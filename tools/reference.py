"""Write the docs that are generated from the options: python -m tools.reference"""

import json
from pathlib import Path

from streamfim.config.documents import json_schema, reference_page

DOCS = Path(__file__).parent.parent / "docs"


def generated() -> dict[Path, str]:
    return {DOCS / "options.md": reference_page(), DOCS / "job.schema.json": json.dumps(json_schema(), indent=1) + "\n"}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
