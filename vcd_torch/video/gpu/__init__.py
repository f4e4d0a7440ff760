"""Decodes files straight into a GPU's memory."""
