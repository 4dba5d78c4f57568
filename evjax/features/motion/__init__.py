"""Dense motion features, and the optical flow and histograms that the papers' features share."""
