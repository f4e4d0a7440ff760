"""Frames become keypoints, descriptors and codewords, in batches, on any device."""
