"""Simulations and timings that are too long for the tests."""
