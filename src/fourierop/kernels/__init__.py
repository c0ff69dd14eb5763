"""Fused CPU kernels. Python lays a computation out once as a `Program`, which one compiled routine then runs."""
