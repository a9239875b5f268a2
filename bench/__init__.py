"""Benchmarks of Taper beside PyTorch."""
