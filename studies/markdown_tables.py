"""The tables that the studies print."""


def markdown(rows):
    """Each row maps the headings to its cells."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(str, row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
