"""Everything that moves."""
