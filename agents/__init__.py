"""Rewards and training."""
