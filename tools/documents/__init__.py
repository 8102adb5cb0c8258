"""The text of PDF and office documents."""
