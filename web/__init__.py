"""The HTTP API and the web page: they draw events and send decisions."""
