"""TS2-Net (Liu et al., ECCV 2022), on the cached tokens of a backbone's frozen blocks."""
