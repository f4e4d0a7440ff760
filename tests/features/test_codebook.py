import pytest
import torch

from vcd_torch.errors import VcdError
from vcd_torch.features import codebook


@pytest.mark.parametrize("with_faiss", [True, False])
@pytest.mark.parametrize("vectors", [0, 1, 9000])
@pytest.mark.parametrize("parts", [1, 3])
def test_nearest_words_are_those_of_a_full_distance_table(device, monkeypatch, with_faiss, vectors, parts):
    if with_faiss:
        pytest.importorskip("faiss")
    else:
        monkeypatch.setattr(codebook, "load_faiss", lambda: None)
    generator = torch.Generator().manual_seed(1)
    points, words = (torch.randn(count, 16, generator=generator).to(device) for count in (vectors, 100))
    distances, numbers = codebook.nearest_words(points, words, parts)
    table = (points[:, None] - words).square().sum(2)
    expected = torch.stack([part.amin(1) for part in table.chunk(parts, dim=1)], dim=1)
    for found in (distances, table.gather(1, numbers)):
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_words_move_to_the_means_of_their_vectors(device):
    vectors = torch.tensor([[0.0], [2.0], [10.0], [14.0]], device=device)
    words = codebook.refine_words(vectors, vectors.new_tensor([[0], [3], [99]]), 3)
    assert words.tolist() == [[1], [12], [99]]


def test_too_few_samples_are_an_error():
    with pytest.raises(VcdError, match="more footage"):
        codebook.kmeans(torch.zeros(10, 2), 8)
