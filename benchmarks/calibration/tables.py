"""The calibration's results, as Markdown tables."""

from collections import Counter

from scipy.stats import binomtest

CALLS = ("used", "encoded_only", "absent", "undetermined")
CONTEXTS = {"context 2": range(2, 3), "3 to 16": range(3, 17), "above 16": range(17, 65)}


def share(flags):
    """With its exact (Clopper-Pearson) 95% interval."""
    flags = list(flags)
    if not flags:
        return ""
    low, high = binomtest(sum(flags), len(flags)).proportion_ci()
    return f"{sum(flags)}/{len(flags)} = {sum(flags) / len(flags):.1%} [{100 * low:.1f}, {100 * high:.1f}]"


def print_table(header, rows):
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def print_tables(systems):
    """Print the scores of each way of judging, the confusion matrix and the wrong cases."""
    records = [record for system in systems for record in system["records"]]
    judges = {
        judge: [r for r in records if r["judge"] == judge]
        for judge in dict.fromkeys(r["judge"] for r in records)
    }
    own = judges["verdict"]
    trained = sum(r["network"].startswith("trained") for r in own)
    unlearned = sum(system["unlearned"] for system in systems)
    print(
        f"{len(own)} cases on {len(systems)} systems, {trained} of them trained; {unlearned} networks did not learn.\n"
    )

    rows = [["right", *(share(r["right"] for r in some) for some in judges.values())]]
    for title, contexts in CONTEXTS.items():
        rows.append(
            [
                f"right, {title}",
                *(share(r["right"] for r in some if r["context"] in contexts) for some in judges.values()),
            ]
        )
    tests = {
        "wrongly `used`": lambda r: r["called"] == "used" != r["truth"],
        "right, with no allowance": lambda r: r["called"] == r["truth"],
    }
    rows += [[title, *(share(map(test, some)) for some in judges.values())] for title, test in tests.items()]
    print_table(["", *judges], rows)

    counts = Counter((r["truth"], r["called"]) for r in own)
    print_table(
        ["truth", *CALLS], [[truth, *(counts[truth, called] for called in CALLS)] for truth in CALLS[:3]]
    )
    for r in own:
        if not r["right"]:
            print(
                f"wrong: {r['system']}, {r['network']}: {r['hypothesis']} is {r['truth']}, called {r['called']}"
            )
