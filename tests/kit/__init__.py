"""Makes tiny packages, channels, indexes and environments for real conda and real pip."""
