"""Plots. Each is laid out once as a `Drawing`, which becomes SVG or PDF."""
