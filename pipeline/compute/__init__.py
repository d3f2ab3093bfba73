"""Compiled kernels' cache, buffers and threads."""
