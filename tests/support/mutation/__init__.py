"""Measures the conformance suite by the mutants of sound policies that it flags."""
