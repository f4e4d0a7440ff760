"""Made-up videos as sub-shots, and the grey frames of a real one."""

import torch

from tests.footage import clip
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.trajectory.dictionary import stored_form
from vcd_torch.results import Video

WORDS, TRACKS = 40, 4


def bikes(device):
    return torch.tensor(clip("bikes")[:, ::2, ::2, 1], device=device)


def random_video(count, seed):
    """A row for each sub-shot: its length, and then the words of its trajectories."""
    generator = torch.Generator().manual_seed(seed)
    lengths = torch.randint(8, 20, (count, 1), generator=generator)
    return torch.cat([lengths, torch.randint(WORDS, (count, TRACKS), generator=generator)], dim=1)


def frames_of(lengths, first=0):
    ends = first + lengths.cumsum(0)
    return torch.stack([ends - lengths, ends], dim=1)


def subshots(video, dictionary, first=0):
    video = video.to(dictionary["words"].device)
    return {
        "frames": frames_of(video[:, 0], first),
        "histograms": dictionary["words"][video[:, 1:].flatten()],
        "owner": torch.arange(len(video), device=video.device).repeat_interleave(TRACKS),
    }


def snapshot_of(videos, dictionary):
    forms = [stored_form(subshots(video, dictionary), dictionary, 0) for video in videos]
    return Snapshot.in_memory((Video(str(number), 0, 0, 0), form) for number, form in enumerate(forms))
