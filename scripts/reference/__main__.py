"""Usage, from scripts/: python -m reference [texts] [models] [checkpoints]"""

import sys

from . import checkpoints, models, texts

PARTS = {"texts": texts.write, "models": models.write, "checkpoints": checkpoints.write}

for part in sys.argv[1:] or PARTS:
    if part not in PARTS:
        sys.exit(__doc__)
    PARTS[part]()
