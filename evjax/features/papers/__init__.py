"""The features of Duan et al. and Dehghan et al.: SIFT, space-time interest points and dense trajectories."""
