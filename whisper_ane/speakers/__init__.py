"""Speaker diarization: who speaks when.

A segmentation model tells up to three voices apart within each 10 s window. Their speech is cut
into short pieces, each piece gets a speaker embedding, and clustering the embeddings links the
voices across the whole recording. Speakers whose voices are known get their names.
"""
