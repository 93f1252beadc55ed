class Violation(AssertionError):
    """A checker has failed. The text begins with its name."""


def require(holds, checker, *facts):
    if not holds:
        raise Violation(f"{checker}: {' '.join(map(str, facts))}")
