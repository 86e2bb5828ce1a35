"""What every law shares."""
