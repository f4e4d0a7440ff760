"""Measures methods on edited copies with known truth, and scores predictions against public benchmarks."""
