"""Chiu and Wang: min-hash signatures pick windows of the references, and a Hough transform verifies them."""
