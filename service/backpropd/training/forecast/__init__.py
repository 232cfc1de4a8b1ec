"""Trains a forecaster, and scores it in backtests."""
