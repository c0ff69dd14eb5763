"""Meshes and clouds of points: their cells, walls and geometry."""
