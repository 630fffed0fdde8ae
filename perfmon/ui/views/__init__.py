"""Whole screens, made of panels."""
