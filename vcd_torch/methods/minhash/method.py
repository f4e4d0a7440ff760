"""Joins the stages of Chiu and Wang's method."""

import math
from collections.abc import Iterable, Iterator

from msgspec import structs

from vcd_torch.features.batching import chunks_at_once
from vcd_torch.features.centroids import centroid_distances, centroids
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found, Method, concatenate
from vcd_torch.methods.minhash.extraction import (
    AREAS,
    bags_of_words,
    descriptor_samples,
    learn_words,
    rescaled,
    sift_descriptors,
)
from vcd_torch.methods.minhash.settings import RATE, DescribeSettings, SearchSettings, TrainSettings
from vcd_torch.methods.minhash.target import Target, target_of
from vcd_torch.methods.minhash.verification import verify
from vcd_torch.methods.minhash.windows import STILL, candidate_lengths, covered_frames
from vcd_torch.video.frames import Chunk, View, Views, joined_chunks

# The share of its width and height that a cropped copy is taken to have kept. Points bear a tenth more or less.
_CROPPED = 0.82


class MinHash(Method[DescribeSettings, SearchSettings]):
    describe_settings_type = DescribeSettings
    search_settings_type = SearchSettings
    train_settings_type = TrainSettings

    @property
    def stored_views(self) -> Views:
        return {"grey": View(RATE, AREAS[self.describing.extractor])}

    def extract(self, chunks: Iterable[Chunk]) -> Tensors:
        """`words` (N, K), as `bags_of_words` gives them, and the distance feature `distances` (N,)."""
        return self._described(chunks, {"words": 1.0})

    def extract_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        """The stored form, and `zoomed` (N, K): the words of its frames as they were before they were cropped."""
        yield self._described(chunks, {"words": 1.0, "zoomed": _CROPPED})

    def store(self, pieces: Iterable[Tensors]) -> Tensors:
        return {name: tensor for name, tensor in concatenate(pieces).items() if name != "zoomed"}

    def _described(self, chunks: Iterable[Chunk], scales: dict[str, float]) -> Tensors:
        points, codewords, parts = self.describing.points, self.codebook["words"].float(), []
        for chunk in joined_chunks(chunks, chunks_at_once(self.device)):
            parts.append({"places": centroids(frames := self.frames(chunk, "grey"))})
            for name, scale in scales.items():
                # A part of a frame holds only its share of the frame's points.
                found = sift_descriptors(rescaled(frames, scale), self.describing, math.ceil(points * scale**2))
                parts[-1][name] = bags_of_words(*found, codewords, points)
        form = concatenate(parts)
        form["distances"] = centroid_distances(form.pop("places"))
        return {name: tensor.cpu() for name, tensor in form.items()}

    def search(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> Found:
        """At another scale a frame has other points, so a query that is not found as it is gets a second look."""
        form = concatenate(pieces)
        if (found := self.search_in_stages([form], snapshot)[0]) or "zoomed" not in form:
            return found
        return self.search_in_stages([form | {"words": form["zoomed"]}], snapshot, _CROPPED**2)[0]

    def search_in_stages(self, pieces: Iterable[Tensors], snapshot: Snapshot, share: float = 1) -> tuple[Found, float]:
        """The copies, best first, and the candidate ratio (Eq. 17), for a query that shows this `share` of a frame."""
        query, target = {name: tensor.cpu() for name, tensor in concatenate(pieces).items()}, self.target(snapshot)
        overlap = share * self.searching.threshold
        lengths = candidate_lengths(query, target, structs.replace(self.searching, threshold=overlap))
        starts = lengths.nonzero()[:, 0]
        frames = covered_frames(starts, lengths[starts])
        moves = float(query["distances"].mean()) >= STILL
        return verify(query["words"], frames, target, self.searching, moves), len(frames) / len(target)

    def target(self, snapshot: Snapshot) -> Target:
        return target_of(snapshot, len(self.codebook["words"]), self.searching.frame_hashes, self.device)

    def training_samples(self, chunks: Iterable[Chunk], settings: TrainSettings) -> Iterator[Tensors]:
        return (descriptor_samples(self.frames(chunk, "grey"), self.describing) for chunk in chunks)

    def train(self, samples: Tensors, settings: TrainSettings) -> Tensors:
        return {"words": learn_words(samples, settings).half()}
