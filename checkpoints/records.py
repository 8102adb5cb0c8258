"""Pawl's names in a stored message's `response_metadata`, and in the ledger. They are part of the stored format."""

# Pawl wrote this message; the value says why.
NOTE = "pawl_note"
# This answer was given at a limit.
STOPPED = "pawl_stopped"
# Our id for a reply whose own id came from the provider.
OWN_ID = "pawl_id"
# This result holds text from the web or an MCP server.
UNTRUSTED = "pawl_untrusted"
# This result was cut: the id of its whole text, and that text itself where there is no ledger.
WHOLE_ID, WHOLE_TEXT = "pawl_whole", "pawl_whole_text"
# The `CallState` of a result whose status is not the whole story.
CALL = "pawl_call"
# On the result of a plan's step: its plain value, if that is not its text; or why it has none.
VALUE, NO_VALUE = "pawl_value", "pawl_no_value"

# In the ledger, the start of the keys of what side effects gave.
OUTCOME = "outcome/"


def ledger_key(result_id: str) -> str:
    """Where the whole text of a cut result is kept."""
    return f"result/{result_id}"
