"""Reads `--method`: a method's name, an ONNX file, or scikit-learn estimators as they are written in Python.

The text is parsed and never run. It can name only scikit-learn's own estimators, with plain values. This
stays in the command line, so that no file and no remote client can name an estimator.
"""

import ast
from collections.abc import Iterable
from typing import Any

from ...analysis.methods import METHODS, is_network
from ...protocols.errors import InputError

HELP = f"One of {', '.join(METHODS)}; a scikit-learn classifier, such as `SVC(C=10)`; or an ONNX file."


def parse_method(text: str | None) -> Any:
    if text is None or is_network(text) or not ("(" in text or text[:1].isupper()):
        return text
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.utils import all_estimators

    known = dict(all_estimators()) | {"make_pipeline": make_pipeline, "make_union": make_union}

    def build(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return (list if isinstance(node, ast.List) else tuple)(map(build, node.elts))
        if not isinstance(node, ast.Call | ast.Name):
            return ast.literal_eval(node)
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        if (name := ast.unparse(call.func)) not in known:
            raise ValueError(f"{name} is not an estimator of scikit-learn")
        return known[name](*map(build, call.args), **{str(k.arg): build(k.value) for k in call.keywords})

    try:
        estimator = build(ast.parse(text.strip(), mode="eval").body)
        # A cache is a folder of pickles.
        if "memory" in text:
            raise ValueError("a cache (memory) is not allowed")
    except (SyntaxError, ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"--method {text} cannot be read ({error}). Write it like "
            '"make_pipeline(StandardScaler(), SVC(C=10))", with plain values.'
        ) from None
    return estimator


def parse_methods(texts: Iterable[str]) -> list[Any]:
    """Parses methods, whose names may be listed with commas."""
    listed = ([text] if "(" in text or is_network(text) else text.split(",") for text in texts)
    return [parse_method(each.strip()) for names in listed for each in names]
