"""Turns the output of compare.py into a Markdown table and a chart.

python report.py compare.log chart.png
"""

import re
import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt
from cases import read_cases

TIMES = re.compile(r"  (\S+) +fit +([\d.]+) s +predict +([\d.]+) s +one row +(\d+) us")
UNFINISHED = re.compile(r"  (\S+) +fit unfinished after (\d+) s")
RATIOS = re.compile(r"  ratio +fit ([\d.]+)x(?: +predict ([\d.]+)x +one_row ([\d.]+)x)?")


def parse(log: str) -> dict[str, dict]:
    """For each case: each library's best fit time as text and number, and the three ratios."""
    results: dict[str, dict] = {}
    for line in log.splitlines():
        if match := TIMES.match(line) or UNFINISHED.match(line):
            case, library = results[next(reversed(results))], match[1].split("-")[0]
            seconds = float(match[2])
            text = f"{seconds:.3g}" if match.re is TIMES else f"> {seconds:.0f}"
            case[library] = min(case.get(library, (seconds, text)), (seconds, text))
        elif match := RATIOS.match(line):
            results[next(reversed(results))]["ratios"] = [
                float(ratio or "nan") for ratio in match.groups()
            ]
        elif " " not in line:
            results[line] = {}
    return {name: case for name, case in results.items() if "ratios" in case}


def print_tables(results: dict[str, dict]) -> None:
    cases = read_cases(Path(__file__).with_name("cases.toml"))
    print(
        "| Group | Cases | `fit` | Worst `fit` | `predict` | One row |\n|---|--:|--:|--:|--:|--:|"
    )
    for group in [*dict.fromkeys(cases[name].group for name in results), "all"]:
        ratios = [
            case["ratios"] for name, case in results.items() if group in ("all", cases[name].group)
        ]
        fit, predict, one_row = (geometric_mean(column) for column in zip(*ratios, strict=True))
        means = f"{fit:.1f}x | {min(ratios)[0]:.1f}x | {predict:.1f}x | {one_row:.0f}x"
        print(f"| {group} | {len(ratios)} | {means} |")
    print("\n| Case | Rows | scikit-learn, s | intelex, s | Margrave, s ", end="")
    print("| `fit` | `predict` | One row |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, case in results.items():
        times = [
            case.get(library, (0, "none"))[1] for library in ("sklearn", "intelex", "margrave")
        ]
        print(
            "|",
            " | ".join(
                [name, f"{cases[name].rows:,}", *times, *(f"{r:.1f}x" for r in case["ratios"])]
            ),
            "|",
        )


def ratio_to_stock(case: dict) -> float:
    """Through the printed ratio, since Margrave's shortest times are printed with one digit."""
    stock = case["sklearn"]
    return case["ratios"][0] * stock[0] / min(stock, case.get("intelex", stock))[0]


def draw(results: dict[str, dict], path: str) -> None:
    names = sorted(results, key=lambda name: results[name]["ratios"][0])
    figure, ax = plt.subplots(figsize=(7, 1.2 + 0.22 * len(names)), layout="constrained")
    ax.barh(
        names,
        [results[name]["ratios"][0] - 1 for name in names],
        left=1,
        label="against the fastest peer",
    )
    against_stock = [ratio_to_stock(results[name]) for name in names]
    ax.plot(
        against_stock, names, "o", color="tab:orange", markersize=4, label="against scikit-learn"
    )
    ax.set(
        xscale="log",
        xlabel="how many times sooner Margrave's fit ends",
        xlim=(1, None),
        ymargin=0.01,
    )
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.grid(axis="x", alpha=0.3)
    ax.legend(loc="lower right")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parsed = parse(Path(sys.argv[1]).read_text())
    print_tables(parsed)
    draw(parsed, sys.argv[2])
