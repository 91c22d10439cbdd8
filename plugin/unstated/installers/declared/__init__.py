"""What a project's file and lock declare, which every backend has to respect."""
