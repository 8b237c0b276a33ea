"""From a row to a conversation's text, and the parts of it that are trained on."""
