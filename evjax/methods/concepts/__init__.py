"""The method of Dehghan et al.: concept detectors, and the recovery of their scores."""
