"""Models on disk: ggml files, manifests, and the folder that holds generated bundles."""
