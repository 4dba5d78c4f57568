"""The methods of Duan et al.: A-MKL and its baselines."""
