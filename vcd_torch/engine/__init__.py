"""Runs a task on each of many videos: in threads, in further processes, or on Ray. Start at `engine.py`."""
