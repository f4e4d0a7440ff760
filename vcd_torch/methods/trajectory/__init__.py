"""Wu et al.: bags of trajectory words, matched sub-shot by sub-shot. `docs/trajectory.md` maps the paper to it."""
