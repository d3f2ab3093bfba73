"""Models that classify outlined regions of widefield colour images: `roi-lda` and `roi-tree`."""
