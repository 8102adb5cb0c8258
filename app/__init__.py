"""The product: settings, `Agent` and the Studio entry."""
