"""Commands that run or control a bench."""
