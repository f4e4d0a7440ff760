"""Drop videos that were seen before from a DataLoader's stream. Its workers decode; the main process only looks up.

python examples/drop_duplicates.py videos/*.mp4
"""

import sys
from collections.abc import Iterable, Iterator

from torch.utils.data import DataLoader, Dataset

import vcd_torch


class Videos(Dataset):
    def __init__(self, paths: list[str]) -> None:
        self.paths, self.extractor = paths, vcd_torch.Extractor()

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> dict:
        # Your frames and labels go here too.
        return {"id": self.paths[number], "fingerprint": self.extractor.fingerprint(self.paths[number])}


def without_duplicates(samples: Iterable[dict], share: float = 0.9) -> Iterator[dict]:
    """A sample is dropped if an earlier one holds that share of it."""
    seen = vcd_torch.Index()
    for number, sample in enumerate(samples):
        pairs = seen.search(sample["fingerprint"]).summary() if number else []
        if all(pair.query_coverage < share for pair in pairs):
            seen.add({sample["id"]: sample["fingerprint"]})
            yield sample


if __name__ == "__main__":  # for the DataLoader's workers
    # Fingerprints differ in length, so batches are formed after this step.
    loader = DataLoader(Videos(sys.argv[1:]), batch_size=None, num_workers=2)
    for sample in without_duplicates(loader):
        print(sample["id"])
