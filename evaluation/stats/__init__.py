"""Statistics on arrays and frames. No Django."""
