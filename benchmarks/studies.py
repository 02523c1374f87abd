"""What the long studies share: results that are kept as they come, so that a study can be resumed."""

import json
from pathlib import Path

import pandas as pd


def kept(path, keys, compute):
    """The table of `compute(**key)` for each key, computing only those not yet in the file."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    rows = [json.loads(line) for line in lines if line.endswith("\n")]
    wanted = []
    for key in keys:
        row = next((row for row in rows if key.items() <= row.items()), None)
        if row is None:
            rows.append(row := key | compute(**key))
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        wanted.append(row)
    return pd.DataFrame(wanted)


def markdown(table):
    cells = [list(table.columns), ["---"] * table.shape[1], *table.values.tolist()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in cells)
