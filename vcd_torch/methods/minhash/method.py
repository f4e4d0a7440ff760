"""Joins the stages of Chiu and Wang's method."""

from collections.abc import Iterable, Iterator

import torch

from vcd_torch.features.batching import chunks_at_once
from vcd_torch.features.centroids import centroid_distances, centroids
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found, Method, concatenate
from vcd_torch.methods.minhash.extraction import AREAS, bags_of_words, descriptor_samples, learn_words, sift_descriptors
from vcd_torch.methods.minhash.settings import RATE, DescribeSettings, SearchSettings, TrainSettings
from vcd_torch.methods.minhash.target import Target, target_of
from vcd_torch.methods.minhash.verification import verify
from vcd_torch.methods.minhash.windows import STILL, candidate_lengths, covered_frames
from vcd_torch.video.frames import Chunk, View, Views, joined_chunks


class MinHash(Method[DescribeSettings, SearchSettings]):
    describe_settings_type = DescribeSettings
    search_settings_type = SearchSettings
    train_settings_type = TrainSettings

    @property
    def stored_views(self) -> Views:
        return {"grey": View(RATE, AREAS[self.describing.extractor])}

    def extract(self, chunks: Iterable[Chunk]) -> Tensors:
        """`words` (N, K), as `bags_of_words` gives them, and the distance feature `distances` (N,)."""
        points, codewords = self.describing.points, self.codebook["words"].float()
        words, places = [], []
        for chunk in joined_chunks(chunks, chunks_at_once(self.device)):
            frames = self.frames(chunk, "grey")
            words.append(bags_of_words(*sift_descriptors(frames, self.describing, points), codewords, points))
            places.append(centroids(frames))
        return {"words": torch.cat(words).cpu(), "distances": centroid_distances(torch.cat(places)).cpu()}

    def search(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> Found:
        return self.search_in_stages(pieces, snapshot)[0]

    def search_in_stages(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> tuple[Found, float]:
        """The copies, best first, and the candidate ratio (Eq. 17)."""
        query, target = {name: tensor.cpu() for name, tensor in concatenate(pieces).items()}, self.target(snapshot)
        lengths = candidate_lengths(query, target, self.searching)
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
