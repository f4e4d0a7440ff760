"""Runs a task on each of many videos: in threads, in further processes, or on a cluster."""
