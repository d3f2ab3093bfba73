"""Everything that is fitted on stored data."""
