"""Toolscape."""
