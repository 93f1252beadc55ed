import ast
from collections import Counter
from pathlib import Path

import fixsafe


def test_no_class_name_is_used_twice():
    names = Counter(
        node.name
        for file in Path(fixsafe.__file__).parent.rglob("*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert len(names) > 300
    assert [name for name, count in names.items() if count > 1] == []
