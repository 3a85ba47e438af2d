"""What CLOP and Spider spell otherwise, and the nearest objects to those of theirs that are absent.

Each rule rewrites a call, before any object is made. docs/matlab.md shows the same tables.
"""

import math
from collections.abc import Callable, Collection, Iterator
from typing import Any

from clop import catalogue
from clop.core.arithmetic import as_list, is_number
from clop.core.errors import ClopValueError, brief
from clop.core.option_text import split_options, unquote
from clop.core.syntax import Call, read

# Objects with no exact equivalent, each with the nearest expression here.
NEAREST = {
    "gkridge": "kridge('degree=0;gamma=[]')",
    "kde": "kridge",
    "mc_svm": "one_vs_rest(svc)",
    "c45": "tree",
    "fsv": "l1_arom",
    "r2w2_sel": "xrfe",
    "em": "naive",
    "emAll": "naive",
    "emBernoulli": "naive",
    "emBinomial": "naive",
    "emGauss": "naive",
    "kmeans": "svm_clustering",
    "kvq": "svm_clustering",
    "spectral": "svm_clustering",
}

# Spider's kernels: the hyperparameters that their parameters give in order, and those that they fix.
KERNELS: dict[str, tuple[tuple[str, ...], dict[str, float]]] = {
    "linear": ((), {"coef0": 0, "degree": 1, "gamma": 0}),
    "linear_with_bias": (("coef0",), {"degree": 1, "gamma": 0}),
    "poly": (("degree",), {"coef0": 1, "gamma": 0}),
    "poly_with_bias": (("coef0", "degree"), {"gamma": 0}),
    "poly_rbf": (("coef0", "degree", "gamma"), {}),
    "rbf": (("gamma",), {"degree": 0}),
}

_RENAMED_OPTIONS = {"ridge": "shrinkage", "feat": "f_max"}
# With these values, Spider's options ask for what is done here anyway. Its solvers all seek the same optimum.
_IDLE_EVERYWHERE: dict[str, tuple[Any, ...]] = {"use_signed_output": (0,), "verbosity": (0, 1, 2)}
_IDLE_IN_SELECTORS: dict[str, tuple[Any, ...]] = {"output_rank": (1,)}
_IDLE_IN_SVMS: dict[str, tuple[Any, ...]] = {
    "optimizer": ("default", "andre", "quadprog", "svmlight", "libsvm", "svmtorch"),
    "balanced_ridge": (0,),
    "alpha_cutoff": (-1,),
    "nu": (0,),
}
_MAX_WIDTH = 1e150  # of an rbf kernel: beyond it, gamma rounds to 0
_SPIDER_RIDGE = 1e-13
_KLOGISTIC_OPTIONS = {
    1: Call("logistic", [], {"shrinkage": 0}),
    2: Call("klogistic", [], {"degree": 0, "gamma": None}),
    3: Call("logistic"),
}


def translated(call: Call) -> Call:
    """The call as it is spelt here. One that is already so comes back as it is, and so does one to a user's class."""
    if call.name in catalogue.USER_DEFINED:
        return call
    if call.name in NEAREST and call.name not in catalogue.BUILT_IN:
        raise ClopValueError(f"{call.name} has no exact equivalent here; the nearest is {NEAREST[call.name]}")
    return _with_own_options(TRANSLATIONS[call.name](call) if call.name in TRANSLATIONS else call)


def _missing(call: Call) -> Call:
    return Call("impute", [*call.arguments, "method=median"], call.keywords)


def _svm(call: Call) -> Call:
    has_ridge = any(name in ("ridge", "shrinkage") for name, _ in _options(call))
    return Call("svc", call.arguments, call.keywords | ({} if has_ridge else {"shrinkage": _SPIDER_RIDGE}))


def _klogistic(call: Call) -> Call:
    option, rest = _take_option(call, "option")
    if option is None:
        return call
    if not is_number(option) or option not in _KLOGISTIC_OPTIONS:
        raise ClopValueError(f"klogistic: option={brief(option)} is not allowed; give 1, 2 or 3")
    equivalent = _KLOGISTIC_OPTIONS[option]
    return Call(equivalent.name, [*rest.arguments, equivalent.keywords], rest.keywords)


def _selector_that_may_predict(call: Call) -> Call:
    """With output_rank=0, Spider's selectors retrain their learner on the kept features, and output its decisions."""
    output_rank, selector = _take_option(call, "output_rank")
    if output_rank != 0:
        return call
    learner = next((item for item in _items(selector) if isinstance(item, Call)), selector.keywords.get("child"))
    if learner is None:
        learner = Call("svm")
        selector = Call(selector.name, [learner, *selector.arguments], selector.keywords)
    if any(("output_rank", 0) in _options(inner) for inner in _calls_within(learner)):
        # The learner is written twice, so each such level would double the model.
        raise ClopValueError(f"{call.name}: output_rank=0 cannot be nested; write chain([selector, learner]) instead")
    return Call("chain", [[selector, learner]])


def _filter_that_cannot_predict(call: Call) -> Call:
    if _take_option(call, "output_rank")[0] == 0:
        raise ClopValueError(f"{call.name} only selects here; to predict, use chain([{call.name}, zarbi])")
    return call


def _feat_sel(call: Call) -> Call:
    defaults = [Call("rfe", [Call("svm")]), Call("svm")]
    counts, *given = call.arguments or [None]
    if counts is None or call.keywords or len(given) > len(defaults) or not all(isinstance(a, Call) for a in given):
        raise ClopValueError("feat_sel takes numbers of features, a ranker and a learner: feat_sel([5 10], s2n, svm)")
    ranker, learner = given + defaults[len(given) :]
    _, ranker = _take_option(ranker, "output_rank")  # feat_sel overrides it
    return Call("chain", [[Call("param", [ranker, "feat", as_list(counts)]), learner]])


def _stray_kernel(call: Call) -> Call:
    raise ClopValueError("a kernel goes directly inside a kernel machine, as in svm(kernel('rbf', 2))")


TRANSLATIONS: dict[str, Callable[[Call], Call]] = {
    "missing": _missing,
    "svm": _svm,
    "kernel": _stray_kernel,  # one that is in its place has become options by now
    "klogistic": _klogistic,
    "rfe": _selector_that_may_predict,
    "l0": _selector_that_may_predict,
    "fisher": _filter_that_cannot_predict,
    "mutinf": _filter_that_cannot_predict,
    "feat_sel": _feat_sel,
}


def _with_own_options(call: Call) -> Call:
    """The call with Spider's kernels and options replaced by the object's own hyperparameters."""
    fields = catalogue.lookup(call.name).fields()
    if call.name == "param":  # its texts are names, not options
        return call
    for written, value in list(_options(call)):
        name = written.removeprefix("algorithm.")
        if _is_idle(name, value, fields):
            _, call = _take_option(call, written)
        elif name not in fields and _RENAMED_OPTIONS.get(name) in fields:
            _, rest = _take_option(call, written)
            own_option = {_RENAMED_OPTIONS[name]: _own_value(name, value)}
            call = Call(rest.name, [*rest.arguments, own_option], rest.keywords)
        elif name in ("child", "kern") and "degree" in fields and _is_kernel(value):
            _, rest = _take_option(call, written)
            call = Call(rest.name, [*rest.arguments, value], rest.keywords)
    if "degree" not in fields:
        return call
    return Call(call.name, [_kernel_options(one) if _is_kernel(one) else one for one in _items(call)], call.keywords)


def _is_idle(name: str, value: Any, fields: Collection[str]) -> bool:
    if name in fields and name != "optimizer":  # both libraries have an optimizer, with other choices
        return False
    in_selectors = _IDLE_IN_SELECTORS if "f_max" in fields else {}
    in_svms = _IDLE_IN_SVMS if "optimizer" in fields else {}
    return value in (_IDLE_EVERYWHERE | in_selectors | in_svms).get(name, ())


def kernel_kinds(written: Any) -> set[str]:
    """The kinds of Spider's kernels in an expression."""
    calls = [call for call in _calls_within(written) if call.name != "param"]
    in_options = [value for call in calls for _, value in _options(call)]
    return {str(next(iter(call.arguments), "linear")) for call in calls + in_options if _is_kernel(call)}


def own_grid_entry(model: Any, kinds: set[str], name: str, values: Any) -> tuple[str, Any]:
    """A name and its values in a `param` around this model, as they are spelt here."""
    settings = [(path[-1], value) for path, value in model._leaves()]
    if name in dict(settings) or not isinstance(values, list):
        return name, values
    degrees = {value for own_name, value in settings if own_name == "degree"}
    if name == "kerparam":
        if kinds not in ({"rbf"}, {"poly"}):
            raise ClopValueError(
                "param: kerparam needs kernel('rbf') or kernel('poly'); else vary coef0, degree or gamma"
            )
        (name,) = kinds
    if name == "rbf" and degrees == {0}:
        return "gamma", [_gamma_of_width(width) for width in values]
    if name == "poly" and degrees and 0 not in degrees:
        return "degree", values
    if _RENAMED_OPTIONS.get(name) in dict(settings):
        return _RENAMED_OPTIONS[name], [_own_value(name, value) for value in values]
    return name, values


def _own_value(name: str, value: Any) -> Any:
    return math.inf if name == "feat" and value in (0, []) else value  # Spider's ways to set no limit


def _is_kernel(value: Any) -> bool:
    return isinstance(value, Call) and value.name == "kernel" and value.name not in catalogue.USER_DEFINED


def _kernel_options(kernel: Call) -> dict[str, Any]:
    kind, *parameters = _items(kernel) or ["linear"]
    if not isinstance(kind, str) or kind not in KERNELS:
        raise ClopValueError(
            f"the kernel {brief(kind)} has no equivalent here; use one of {', '.join(KERNELS)}, or give its matrix as "
            "X to svc('kernel=precomputed')"
        )
    names, fixed = KERNELS[kind]
    if kind == "rbf":  # without a width it waits for a param, and cannot be trained until then
        parameters = [_gamma_of_width(width) for width in parameters] or [0]
    if len(parameters) != len(names) or kernel.keywords:
        wanted = "its width" if kind == "rbf" else f"[{' '.join(names)}]" if names else "nothing"
        raise ClopValueError(f"kernel({kind!r}) takes {wanted} after its name")
    return fixed | dict(zip(names, parameters, strict=True))


def _gamma_of_width(width: Any) -> float:
    if not is_number(width) or not 0 < width < _MAX_WIDTH:
        raise ClopValueError(f"the width of an rbf kernel must be a positive number, not {brief(width)}")
    return 0.5 / width / width


def _items(call: Call) -> list[Any]:
    """Its positional arguments, with lists spread out."""
    return [item for argument in call.arguments for item in as_list(argument)]


def _calls_within(value: Any) -> Iterator[Call]:
    if isinstance(value, Call):
        yield value
        yield from _calls_within([value.arguments, value.keywords])
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _calls_within(item)


def _options(call: Call) -> Iterator[tuple[str, Any]]:
    """Each option's name and value, in whichever form it is written."""
    yield from call.keywords.items()
    for item in _items(call):
        if isinstance(item, dict):
            yield from item.items()
        elif isinstance(item, str):
            yield from ((name, _option_value(text)) for name, text in split_options(item))


def _option_value(text: str | None) -> Any:
    if text is None:
        return 1
    try:
        value = read(text)
    except ClopValueError:
        return text  # the hyperparameter itself will say what is wrong with it
    return unquote(text) if isinstance(value, Call) and not _is_kernel(value) else value


def _take_option(call: Call, name: str) -> tuple[Any, Call]:
    """The option's value, or None if it is not given, and the call without it."""

    def without(item: Any) -> Any:
        if isinstance(item, list):
            return [without(inner) for inner in item]
        if isinstance(item, dict):
            return {key: value for key, value in item.items() if key != name}
        if isinstance(item, str):
            pairs = [(key, text) for key, text in split_options(item) if key != name]
            return ";".join(key if text is None else f"{key}={text}" for key, text in pairs)
        return item

    values = [value for key, value in _options(call) if key == name]
    if not values:
        return None, call
    if any(value != values[0] for value in values):
        raise ClopValueError(f"{call.name}: {name} is given twice, with different values")
    return values[0], Call(call.name, without(call.arguments), without(call.keywords))
