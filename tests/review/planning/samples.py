def text(**inserted):
    """A file of forty lines. `text(guard=5)` has the line `guard` in front of the fifth of them."""
    lines = []
    for number in range(1, 41):
        lines += [word for word, before in inserted.items() if before == number]
        lines.append(f"line {number}")
    return "\n".join(lines) + "\n"
