"""Checks that frames were taken in the right light, and of the right subject."""
