"""List the test videos that share footage with the training set, and fail if there are any.

python examples/leak_check.py train/ test/
"""

import sys

import vcd_torch

train, test = sys.argv[1:]
matches = vcd_torch.compare(test, train, min_duration=2)

for pair in matches.summary():
    print(f"{pair.query_id}: {pair.query_coverage:.0%} of it is in {pair.ref_id}")
# A video that could not be read has not been cleared.
for problem in matches.skipped:
    print(f"{problem.path}: not checked, {problem.reason}")

sys.exit(1 if matches or matches.skipped else 0)
