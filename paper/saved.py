"""What the paper reads from the project's result files, proofs and manual."""

import re
from pathlib import Path

from benchmarks import _report
from benchmarks.harness import number
from evaluation import results

ROOT = Path(__file__).parent.parent
TASKS = (
    *("containment", "integrity", "immune_peer", "gating", "novelty", "folding", "quorum"),
    *("review", "two_tiers/review"),
)


def evaluation():
    """Each task's tables and setting."""
    documents = {task: results.read(results.FOLDER, task) for task in TASKS}
    return {task: one | {"trials": None} for task, one in documents.items()}


def benchmarks(setting, rows):
    """The figures that were measured, and the names of the rows that were not."""
    targets = [
        {
            "row": name,
            "peer": name in _report.PEER_ROWS,
            "workload": one.workload,
            "unit": one.unit,
            "ours": one.shown("operon"),
            "anchor": one.anchor,
            "theirs": one.shown(one.anchor),
            "ratio": one.ratio,
            "shown": number(one.ratio),
            "target": one.at_most,
            "wanted": number(one.at_most),
            "met": one.ratio <= one.at_most,
        }
        for name in dict.fromkeys((*_report.PEER_ROWS, *rows))
        for one in rows.get(name, ())
        if one.at_most is not None
    ]
    headlines = [
        [f"{title} ({one.unit})", *(number(one.figures[who]) for who in ("operon", "langgraph"))]
        for name, (title, index) in _report.HEADLINES.items()
        for one in rows.get(name, ())[index : index + 1]
    ]
    return {
        "setting": setting,
        "targets": targets,
        "headlines": headlines,
        "crashes": rows["crashes"][0].figures if rows.get("crashes") else None,
        "missing": [name for name in (*_report.PEER_ROWS, "crashes") if not rows.get(name)],
    }


def _table(page, first):
    """The rows of the table in a page of the manual whose first column is headed `first`."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    found = re.search(rf"^\| {first} \|.*\n\|[-| ]+\n((?:\|.*\n)+)", text, re.MULTILINE)
    if not found:
        raise LookupError(f"docs/{page} has no table that starts with the column {first}.")
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in found[1].splitlines()]


def proofs():
    """The audited theorems, the axioms that they may use, and the comparisons with Python."""
    audit = (ROOT / "proofs" / "Audit.lean").read_text("utf-8")
    sources = (ROOT / "proofs" / "Operon").rglob("*.lean")
    return {
        "theorems": re.findall(r"``Operon\.([\w.]+)", audit),
        "axioms": re.findall(r"``([\w.]+)", re.search(r"def allowed.*", audit)[0]),
        "lines": sum(len(path.read_text("utf-8").splitlines()) for path in sources),
        "lean": (ROOT / "proofs" / "lean-toolchain").read_text().strip().rpartition(":v")[2],
        "comparisons": [row[:2] for row in _table("proofs.md", "Comparison")],
    }


def propositions():
    """The verdicts on the long edition of the source paper, each under the first kind it names."""
    kinds = ("holds if", "counterexample", "reproduced")
    return [
        {
            "item": re.sub(r"^M | \(S .*", "", item),
            "statement": statement,
            "verdict": verdict,
            "kind": next((kind for kind in kinds if kind in verdict.lower()), "other"),
        }
        for item, statement, verdict, *_ in _table("propositions.md", "Item")
        if item.startswith("M ")
    ]
