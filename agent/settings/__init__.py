"""Where settings come from, and which of a workspace's files are trusted."""
