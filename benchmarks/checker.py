"""How well the gradient checker does with its default settings, and its CPU time.

python -m benchmarks.checker bugs|awkward|table [--seeds 20] [--first 0] [--examples 100]
                                                [--only NAME ...]
"""

import argparse
import statistics
import time
from functools import partial

from hypothesis import Phase

from glassgrad.testing import GradientError, checks
from tests.testing.specimens import AWKWARD, BUGS
from tests.testing.test_table import ROWS, check_row


def outcome(check, **options):
    try:
        # Shrinking starts only once a bug has been caught, and changes no verdict.
        check(phases=[Phase.generate], **options)
    except GradientError as error:
        return "undecided" if str(error).startswith("Next to nothing") else "alarm"
    return "pass"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["bugs", "awkward", "table"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--examples", type=int, default=100)
    parser.add_argument("--only", nargs="+", default=[])
    args = parser.parse_args()
    checks.diagnose = lambda *finding: GradientError("Wrong")  # the verdict is all that is wanted
    suite = {
        "bugs": [(bug.name, bug.check) for bug in BUGS],
        "awkward": [(function.name, function.check) for function in AWKWARD],
        "table": [(row.name, partial(check_row, row)) for row in ROWS],
    }[args.suite]
    suite = [(name, dict(suite)[name]) for name in args.only] or suite
    wanted, mistakes = "alarm" if args.suite == "bugs" else "pass", 0
    for seed in range(args.first, args.first + args.seeds):
        times, good = [], 0
        for name, check in suite:
            start = time.process_time()
            found = outcome(check, seed=seed, max_examples=args.examples)
            times.append((time.process_time() - start, name))
            good += found == wanted
            if found != wanted:
                print(f"  seed {seed}, {name}: {found}", flush=True)
        mistakes += len(suite) - good
        median, (longest, slowest) = statistics.median(t for t, _ in times), max(times)
        print(
            f"seed {seed}: {wanted} on {good} of {len(suite)}; CPU seconds a check: "
            f"median {median:.2f}, most {longest:.2f} ({slowest})",
            flush=True,
        )
    raise SystemExit(bool(mistakes))


if __name__ == "__main__":
    main()
