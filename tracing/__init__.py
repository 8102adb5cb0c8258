"""From the events of a run to the spans of its trace."""
