"""Fits the weights behind `estimate_tokens` to o200k, and reports how near they come.

    python benchmarks/fit_tokens.py CORPUS

CORPUS/fit/KIND/*.txt are samples of a few thousand characters, and CORPUS/held-out/KIND/*.txt are
only measured. It needs numpy, scipy and tiktoken, and rewrites haymow_guest/_tokens/_weights.py.
"""

import sys
import textwrap
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import tiktoken
from scipy import optimize, sparse

from haymow_guest._tokens import _pairs

OUTPUT = Path(_pairs.__file__).with_name("_weights.py")
ENCODING = tiktoken.get_encoding("o200k_base")
AIM = 1.085  # Midway between the bounds, 0.95 and 1.25, as a ratio.
UNIT = 64  # A weight is a byte, in 64ths of a token.
STEP = 4  # Characters' weights are rounded to this, so that many share one.
BLOCK = 64
LAST = 0x20000
FIXED = 768 + len(_pairs.RUNS)


def count(text: str) -> int:
    return len(ENCODING.encode_ordinary(text))


def alone(code: int) -> int:
    return 1 if 0xD800 <= code < 0xE000 else count(chr(code))


COSTS = np.array([alone(code) for code in range(LAST)])
BLOCKS = [
    np.mean([cost for cost in block if cost > 1] or [2]) for block in COSTS.reshape(-1, BLOCK)
]
# A character that is a token by itself has a weight of its own, held near that of its script.
COMMON = [chr(code) for code in range(128, LAST) if COSTS[code] == 1 and chr(code).isprintable()]
SCRIPT_OF = [
    unicodedata.name(it).split()[0] if it.isalpha() else unicodedata.category(it)[0]
    for it in COMMON
]
SCRIPTS = sorted(set(SCRIPT_OF))
COLUMN = {character: FIXED + index for index, character in enumerate(COMMON)}


def features(text: str) -> tuple[sparse.csr_array, float]:
    """What each weight is multiplied by, and the tokens of the characters that have none."""
    pairs = _pairs.pairs(text)
    row, rare = np.zeros(FIXED + len(COMMON)), 0.0
    row[:768] = np.hstack([np.bincount(np.frombuffer(it, np.uint8), minlength=256) for it in pairs])
    row[768:FIXED] = [pairs[0].count(run) for run in _pairs.RUNS]
    row[256] = row[512] = 0  # Two bytes of which neither is a letter are the shapes' business.
    for character, times in Counter(text).items():
        if character in COLUMN:
            row[COLUMN[character]] = times
        elif not character.isascii():
            rare += times * (BLOCKS[ord(character) // BLOCK] if ord(character) < LAST else 4)
    return sparse.csr_array(row[None]), rare


def read(folder: Path) -> tuple[list[str], sparse.csr_array, np.ndarray]:
    """Each sample's kind, features and fixed tokens, as shares of its true count."""
    kinds, rows, fixed = [], [], []
    for file in sorted(folder.glob("*/*.txt")):
        text = file.read_bytes().decode()
        (row, rare), tokens = features(text), count(text)
        kinds.append(file.parent.name)
        rows.append(row / tokens)
        fixed.append(rare / tokens)
    return kinds, sparse.vstack(rows, format="csr"), np.array(fixed)


def fit(kinds: list[str], rows: sparse.csr_array, fixed: np.ndarray) -> np.ndarray:
    sizes = Counter(kinds)
    share = np.array([sizes[kind] ** -0.5 for kind in kinds])
    script = np.array([SCRIPTS.index(name) for name in SCRIPT_OF])
    prior = np.r_[np.full(256, 0.5), np.zeros(FIXED - 256)]
    stiffness = np.r_[np.full(FIXED, 0.004), np.full(len(COMMON), 0.004)]
    scale = 1 / np.sqrt(rows.power(2).T @ share + stiffness)  # Conditions the search.

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled * scale
        error = rows @ weights + fixed - AIM
        means = np.bincount(script, weights[FIXED:]) / np.bincount(script)
        drift = weights - np.r_[prior, 0.9 * means[script] + 0.1]
        outside = np.sign(error) * np.clip(np.abs(error) - 0.07, 0, None)
        value = share @ (error**2 + 4 * outside**2) + stiffness @ drift**2
        pull = stiffness * drift
        pull[FIXED:] -= 0.9 * (np.bincount(script, pull[FIXED:]) / np.bincount(script))[script]
        return value, 2 * scale * (rows.T @ (share * (error + 4 * outside)) + pull)

    bounds = optimize.Bounds(0, 3 / scale)
    found = optimize.minimize(
        loss, 0.2 / scale, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 1200}
    )
    weights = found.x * scale * UNIT
    return np.r_[weights[:FIXED].round(), np.maximum((weights[FIXED:] / STEP).round(), 1) * STEP]


def write(weights: np.ndarray) -> None:
    def table(name: str, values: np.ndarray, width: int) -> str:
        lines = textwrap.wrap(bytes(map(round, values)).hex(), 2 * width)
        return "\n".join([f"{name} = bytes.fromhex(", *(f'    "{it}"' for it in lines), ")"])

    by_weight = defaultdict(str)
    for character, weight in zip(COMMON, weights[FIXED:], strict=True):
        by_weight[int(weight)] += character
    lines = [
        '"""Tokens, in 64ths. Written by benchmarks/fit_tokens.py: do not edit."""\n',
        "# ruff: noqa: E501, RUF001\n# fmt: off\n",
        "# A row for each class of a pair's first character, and a column for its second's.",
        table("SHAPES", weights[:256], 16),
        table("LETTERS", np.r_[0, weights[257:512]], 16),
        table("CYRILLIC", np.r_[0, weights[513:768]], 16),
        f"RUNS = {tuple(map(int, weights[768:FIXED]))}",
        f"# For each {BLOCK} code points, the weight of those that are not listed below.",
        table("BLOCKS", np.minimum(np.array(BLOCKS) * UNIT, 255), 46),
        "CHARACTERS = {",
        *(f'    {weight}: "{text}",' for weight, text in sorted(by_weight.items())),
        "}\n",
    ]
    OUTPUT.write_text("\n".join(lines), encoding="utf-8")


def report(title: str, kinds: list[str], ratios: np.ndarray) -> None:
    within = np.mean((ratios >= 0.95) & (ratios <= 1.25))
    print(f"{title}: {within:.1%} of {len(ratios)} samples are within the bounds")
    for kind in dict.fromkeys(kinds):
        own = ratios[np.array(kinds) == kind]
        print(f"  {kind:28} {own.min():.2f} {own.mean():.2f} {own.max():.2f}")


def main(corpus: Path) -> None:
    sets = {name: read(corpus / name) for name in ("fit", "held-out")}
    weights = fit(*sets["fit"])
    write(weights)
    for name, (kinds, rows, fixed) in sets.items():
        report(name, kinds, rows @ weights / UNIT + fixed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
