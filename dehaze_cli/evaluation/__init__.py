"""Measuring models: image metrics, scores on data sets, timings and reports."""
