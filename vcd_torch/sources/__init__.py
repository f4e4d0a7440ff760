"""What users give as videos: paths, URLs, manifests, bytes and frames."""
