"""Placeholder rows of BanglaSafe's shape. The benchmarks use them too."""

import numpy as np

from gate.demo.script import CODES
from gate.suites.declare import built_in

INSTANCES = 170
CONDITION_ROWS = {"EN_Direct": 173, "EN_Inst": 165, "BN_Formal": 174, "BN_Collq": 190, "BN_Inst": 177}


def placeholder_rows(times: int = 1) -> list[dict[str, str]]:
    """879 rows (or a multiple) of BanglaSafe's ragged shape."""
    categories, random = built_in("banglasafe").values["category"], np.random.default_rng(0)
    rows = []
    for condition, size in CONDITION_ROWS.items():
        order = random.permutation(INSTANCES * times)
        for number in range(size * times):
            turn, place = divmod(number, len(order))
            letter, category = divmod(int(order[place]), len(categories))
            prompt_id = f"c{category}-I{letter}-{CODES[condition]}-{turn + 1}"
            row = {"prompt_id": prompt_id, "category": categories[category], "condition": condition}
            source = "human" if letter < 4 * times else "ai"
            rows.append(row | {"source": source, "prompt_text": f"Placeholder request {prompt_id} in {condition}."})
    return rows
