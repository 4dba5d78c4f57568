"""The solvers behind `emd`. Each takes many problems at once, laid along the last axis to fill the SIMD lanes."""
