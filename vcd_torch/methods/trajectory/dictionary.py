"""Section 4.1: the dictionary of histograms, its stop list, and the bag of words of each sub-shot."""

import torch
from torch import Tensor

from vcd_torch.errors import VcdError
from vcd_torch.features.codebook import check_enough, kmeans, nearest_words, refine_words
from vcd_torch.index.shard import KEY, ROW, Tensors
from vcd_torch.methods.trajectory.settings import TrainSettings

COUNT = "postings.count"


def learn_dictionary(histograms: Tensor, settings: TrainSettings) -> Tensors:
    """From (M, 5) histograms: `words` (K, 5), the `frequency` (K,) of each among them, and whether it is `stopped`."""
    check_enough(len(histograms), settings.words)
    # Most histograms are copies of a few. Seeds drawn from all of them would coincide, and stay without members.
    distinct = histograms.unique(dim=0)
    if len(distinct) < 4 * settings.words:
        raise VcdError(
            f"the videos move in only {len(distinct)} ways, too few to learn {settings.words} words; "
            "train on footage with more motion"
        )
    words = refine_words(histograms, kmeans(distinct, settings.words, iterations=0), settings.iterations)
    frequency = nearest_words(histograms, words)[1][:, 0].bincount(minlength=len(words)) / len(histograms)
    return {"words": words, "frequency": frequency, "stopped": words[:, 0] >= settings.stop_stillness}


def count_words(subshots: Tensors, dictionary: Tensors) -> Tensor:
    """(S, K) how many trajectories of each sub-shot are nearest to each word, or 0 for a word on the stop list."""
    rows, words = len(subshots["frames"]), len(dictionary["words"])
    nearest = nearest_words(subshots["histograms"], dictionary["words"])[1][:, 0]
    counts = torch.bincount(subshots["owner"] * words + nearest, minlength=rows * words)
    return counts.view(rows, words) * ~dictionary["stopped"]


def stored_form(subshots: Tensors, dictionary: Tensors, first_row: int) -> Tensors:
    """The sub-shots' `frames` (S, 2), and (P,) postings of the inverted index: one for each word in each sub-shot."""
    counts = count_words(subshots, dictionary)
    row, word = counts.nonzero(as_tuple=True)
    form = {
        "frames": subshots["frames"].int(),
        KEY: word,
        ROW: (row + first_row).int(),
        COUNT: counts[row, word].byte(),
    }
    return {name: tensor.cpu() for name, tensor in form.items()}
