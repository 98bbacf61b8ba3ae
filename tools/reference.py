"""Write the docs and the Python keywords that are generated from the options: python -m tools.reference"""

import json
from pathlib import Path

from streamfim.config.documents import json_schema, keywords_module, reference_page

ROOT = Path(__file__).parent.parent


def generated() -> dict[Path, str]:
    return {
        ROOT / "docs/options.md": reference_page(),
        ROOT / "docs/job.schema.json": json.dumps(json_schema(), indent=1) + "\n",
        ROOT / "streamfim/config/keywords.py": keywords_module(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8", newline="\n")
