"""Batch settling: priors of the hindered settling flux and of bed compression."""
