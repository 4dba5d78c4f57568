"""The Gaussian process behind the method `auto`: its kernel, its source domain, and its unlabelled videos."""
