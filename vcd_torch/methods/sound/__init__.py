"""Finds copies by their sound. A spectrogram is treated as a picture: see `docs/sound.md`."""
