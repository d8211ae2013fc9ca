"""One target with a shape for all sites, from the form that each has and the total of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from fedloom.config.learning import Task
from fedloom.data.schema import VALUE_KINDS, ShapedProfile, Target, TargetProfile, sums
from fedloom.errors import InputError
from fedloom.methods.tasks import MOST_APART, VOID, Shaped, ShapedTask
from fedloom.names import at_sites, listed, party_title

NAMED: dict[Task, ShapedTask] = {
    "multilabel": "multilabel",
    "segmentation": "segmentation",
    "survival": "survival",
    "custom": "custom",
}


def agree(
    profiles: Mapping[str, TargetProfile],
    total: sums.Sums,
    task: Task,
    names: Sequence[str],
    *,
    own_loss: bool,
) -> tuple[Target, list[str]]:
    by_form = defaultdict(list)
    for site, profile in sorted(profiles.items()):
        by_form[_in_words(profile.shaped)].append(site)
    forms = [profile.shaped for profile in profiles.values() if profile.shaped]
    if (len(by_form) > 1 and not (own_loss and all(f.kind != "none" for f in forms))) or (
        len(forms) < len(profiles)
    ):
        raise InputError(f"The sites' targets differ: {at_sites(by_form)}.")
    shape = forms[0].shape if len(by_form) == 1 else None
    top, kind = max(f.top for f in forms), max((f.kind for f in forms), key=VALUE_KINDS.index)
    chosen = "custom" if shape is None else NAMED.get(task) or _guess(task, shape, kind)
    shaped = Shaped(
        task=chosen,
        shape=shape,
        names=tuple(names),
        guessed=chosen == "custom" or (own_loss and task not in NAMED),
    )
    if chosen == "segmentation":
        white = not top and any(form.has_void for form in forms)
        if not (top or white):
            raise InputError("The masks hold only the background: nothing can be learnt.")
        shaped = shaped.model_copy(update={"classes": max(top, 1) + 1, "white": white})
    elif chosen != "custom" and shaped.size <= MOST_APART:
        shaped = _scaled(shaped, total, own_loss)
    target = Target(task=task, shaped=shaped)
    for site, profile in profiles.items():
        require_fit(party_title(site), profile.shaped, target)
    return target, ["The data has no targets, so training.loss is given the inputs as such."] * (
        kind == "none"
    )


def require_fit(owner: str, form: ShapedProfile | None, target: Target) -> None:
    """Also for a test set, and for the target of a model to start from."""
    shaped = target.shaped
    if form is None or shaped is None or shaped.shape not in (None, form.shape):
        theirs = ShapedProfile(kind="any", shape=shaped.shape) if shaped else None
        raise InputError(
            f"{owner} has {_in_words(form)}, but the model is for {_in_words(theirs)}."
        )
    if shaped.task != "segmentation" or shaped.guessed:
        return
    if form.top if shaped.white else form.has_void and not form.top:
        raise InputError(
            f"{owner} marks objects with {1 if form.top else VOID}, but other masks do with "
            f"{VOID if form.top else 1}. Save all masks alike."
        )
    if form.top >= shaped.classes:
        raise InputError(f"{owner} has class {form.top} in a mask, which the model does not know.")


def require_start(
    target: Target, profiles: Mapping[str, TargetProfile], names: Sequence[str]
) -> None:
    for site, profile in sorted(profiles.items()):
        if profile.shaped or target.shaped:
            require_fit(f"start_from does not fit: site '{site}'", profile.shaped, target)
    if target.shaped and target.shaped.names != tuple(names):
        raise InputError(
            f"The model in start_from is for the labels {listed(target.shaped.names)}."
        )


def _guess(task: Task, shape: tuple[int, ...], kind: str) -> ShapedTask:
    """It decides only which figures are given, and the user's loss must bear it out."""
    if task == "regression" or kind == "numbers":
        return "multioutput"
    if len(shape) > 1:
        return "segmentation"
    return "multilabel" if kind == "flags" else "custom"


def _scaled(shaped: Shaped, total: sums.Sums, own_loss: bool) -> Shaped:
    spreads = [sums.spread(total, sums.of_value(n)) for n in range(shaped.size)]
    if shaped.task == "survival" and not (spreads[1] and spreads[1].mean):
        raise InputError("No training row has an event: nothing can be learnt.")
    if not any(spread and spread.deviation for spread in spreads):
        raise InputError("The targets are the same in every row: nothing can be learnt.")
    is_vector = shaped.task == "multioutput" and len(shaped.shape or ()) == 1
    update = {
        "means": tuple(spread.mean if spread else 0.0 for spread in spreads),
        "deviations": tuple((spread and spread.deviation) or 1.0 for spread in spreads),
        "standardised": is_vector and not own_loss,
    }
    return shaped.model_copy(update=update)


def _in_words(form: ShapedProfile | None) -> str:
    if form is None:
        return "one label a row"
    if form.shape is None:
        return "no targets" if form.kind == "none" else "targets of no one shape"
    return f"targets of shape {form.shape}"
