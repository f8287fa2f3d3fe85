"""Access to the diagnostics under `checks` in a result's summary, by code and not by wording."""


def get_warning_codes(result):
    """Return the codes of the warnings and errors, in order."""
    return [check["code"] for check in result.summary["checks"] if check["severity"] != "note"]


def get_note_codes(result):
    """Return the codes of the notes, in order."""
    return [check["code"] for check in result.summary["checks"] if check["severity"] == "note"]


def get_check_text(result, code):
    """Return the messages of the diagnostics with `code`, one per line; empty if there is none."""
    checks = result.summary["checks"]
    return "\n".join(check["message"] for check in checks if check["code"] == code)
