"""Decodes files on the CPU, in a subprocess that never imports torch."""
