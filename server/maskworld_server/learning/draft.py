"""Gives a run a hidden draft folder, whose files move into `--out` only once it has finished.

    with drafting(out, inputs, settings, force=force, makes_world=True) as draft:
        if not draft.is_trained:
            train(draft.model)
            draft.mark_trained()
        write_report(score(draft.model), draft.path)

A run that is stopped leaves its draft behind, and the same command goes on from it.
"""

import filecmp
import hashlib
import itertools
import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_envs.learned import folder, storage
from maskworld_envs.learned.folder import MANIFEST, MODEL, MODEL_CONFIG
from maskworld_envs.learned.methods import METHODS
from maskworld_envs.learned.verdicts import AUDIT

CHECKPOINT_FILE = "resume.safetensors"
"""A model's folder holds this file while its training is unfinished."""

_UNFINISHED, _TRAINED = ".unfinished", ".trained"
_REPORT_FILES = ("report.json", "report.html", "predictions.jsonl")
_WORLD_FILES = (MANIFEST, *storage.LOGS.values(), AUDIT, *_REPORT_FILES)
_MODEL_PATTERNS = (
    *(MODEL_CONFIG, "generation_config.json"),
    *("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json"),
    *("phrases.json", "vocabulary.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"),
)


@dataclass(frozen=True)
class Draft:
    """A draft is the folder that one run writes into until it finishes."""

    out: Path
    makes_world: bool
    run_id: str
    """This digest of the run's settings and inputs lets a repeated command find its own draft."""

    @property
    def path(self) -> Path:
        return self.out / _UNFINISHED

    @property
    def model(self) -> Path:
        """Return the folder to train the model in."""
        return self.path / MODEL if self.makes_world else self.path

    @property
    def scratch(self) -> Path:
        """Return a file that only the same command finds when it resumes. It is never published."""
        return self.path / f".scratch-{self.run_id[:16]}"

    @property
    def is_trained(self) -> bool:
        """Return whether the same command has trained the model, and was then stopped."""
        marker = self.path / _TRAINED
        return marker.exists() and marker.read_text(encoding="utf-8") == self.run_id

    def mark_trained(self) -> None:
        if is_main_process():
            (self.path / _TRAINED).write_text(self.run_id, encoding="utf-8")


def is_main_process() -> bool:
    """Return whether this is rank 0, which alone writes files and scores in a distributed run."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def drafting(
    out: Path, inputs: Sequence[Path], settings: object, *, force: bool, makes_world: bool
) -> Iterator[Draft]:
    """Lock `out` and yield its draft. If the block ends without an error, publish the draft.

    `inputs` are the files that the run reads. The `repr` of `settings` identifies the run.
    """
    stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in inputs if path.exists()]
    draft = Draft(out, makes_world, hashlib.sha256(ascii((settings, stamps)).encode()).hexdigest())
    if not is_main_process():
        yield draft
        return
    if out.exists() and not out.is_dir():
        raise InvalidRequestError(f"{out} is a file; --out must be a folder")
    is_new = not out.exists()
    with folder.locked(out):
        _refuse_to_overwrite(draft, force=force)
        _require_inputs_to_survive(draft, inputs)
        _prepare(draft)
        try:
            yield draft
        except BaseException:
            is_resumable = (draft.model / CHECKPOINT_FILE).exists() or draft.scratch.exists()
            if not (draft.is_trained or is_resumable):
                shutil.rmtree(out if is_new and _is_unused(out) else draft.path)
            raise
        _publish(draft)


def _refuse_to_overwrite(draft: Draft, *, force: bool) -> None:
    """Raise if the run would replace earlier work that `--force` does not give up."""
    out, is_world = draft.out, storage.method_of(draft.out) is not None
    if is_world and not draft.makes_world:
        raise InvalidRequestError(f"{out} is a learned world; give the model a folder of its own")
    if force:
        return
    if (draft.path / _TRAINED).exists() and not draft.is_trained:
        raise InvalidRequestError(
            f"{draft.path} holds the trained model of a stopped run with other logs or flags; "
            "repeat those to finish it, or give --force to discard it"
        )
    # Releases that had no drafts left an unfinished run in `out` itself, and it may go on.
    is_finished = (out / MODEL / MODEL_CONFIG).exists() or storage.method_of(out) == "spec"
    was_stopped = (is_world and not is_finished) or (out / CHECKPOINT_FILE).exists()
    if not was_stopped and any(out.glob("[!.]*")):
        raise InvalidRequestError(f"{out} holds a model or other files; --force writes into it")


def _require_inputs_to_survive(draft: Draft, inputs: Sequence[Path]) -> None:
    out = draft.out.resolve()
    own_files = (name for method in METHODS.values() for name in method.files)
    names = (*_WORLD_FILES, *own_files) if draft.makes_world else _REPORT_FILES
    replaced = {out / name for name in _files_of_the_last_run(draft).union(map(Path, names))}
    for path in inputs:
        for place in (path.resolve(), path.parent.resolve() / path.name):  # It may be a link.
            if place in replaced or place.is_relative_to(out / _UNFINISHED):
                raise InvalidRequestError(
                    f"{path} is an input, and this run would replace it; "
                    "move it, or choose another --out"
                )


def _prepare(draft: Draft) -> None:
    """Clear what a stopped run left in the draft, except for what this run can go on from."""
    draft.model.mkdir(parents=True, exist_ok=True)
    checkpoint = (draft.model / CHECKPOINT_FILE).relative_to(draft.path)
    if (draft.out / checkpoint).exists():  # It is from a release that had no drafts.
        (draft.out / checkpoint).replace(draft.path / checkpoint)
    if not draft.is_trained:
        for name in folder.files_in(draft.path):
            if name not in (checkpoint, Path(draft.scratch.name)):
                (draft.path / name).unlink()


def _is_unused(out: Path) -> bool:
    return {path.name for path in out.iterdir()} <= {_UNFINISHED, folder.LOCK}


def _publish(draft: Draft) -> None:
    """Commit the draft with an atomic rename, and then move its files into `out`."""
    out, old = draft.out, _files_of_the_last_run(draft)
    (draft.model / CHECKPOINT_FILE).unlink(missing_ok=True)
    new = [name for name in folder.files_in(draft.path) if not name.name.startswith(".")]
    for name in new:
        if (out / name).is_dir() or (out / name).parent.is_file():
            raise InvalidRequestError(f"something is in the way of {out / name}; move it")
        if name not in old and (out / name).exists():
            _keep_a_copy(out / name, draft.path / name)
        with (draft.path / name).open("rb+") as file:
            os.fsync(file.fileno())  # After a power cut, the rename must not outlive the data.
    outdated = sorted(map(str, old.difference(new)))
    (draft.path / folder.OUTDATED).write_text(json.dumps(outdated), encoding="utf-8")
    draft.path.rename(out / folder.FINISHED)
    folder.move_into_place(out)


def _files_of_the_last_run(draft: Draft) -> set[Path]:
    """Return the files in `out` that an earlier run wrote. All others are the user's."""
    out = draft.out
    if not draft.makes_world:
        model = _model_files(out)
        return model | set(map(Path, _REPORT_FILES)) if model else set()
    if (method := storage.method_of(out)) is None:
        return set()
    names = (*_WORLD_FILES, *(METHODS[method].files if method in METHODS else ()))
    return {*map(Path, names), *(MODEL / name for name in _model_files(out / MODEL))}


def _model_files(model: Path) -> set[Path]:
    if not any(model.glob("model*.safetensors")):
        return set()
    return {Path(path.name) for pattern in _MODEL_PATTERNS for path in model.glob(pattern)}


def _keep_a_copy(path: Path, replacement: Path) -> None:
    """Back up a user's file before the run replaces it with different contents."""
    if filecmp.cmp(path, replacement, shallow=False):
        return
    copies = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    copy = next(copy for copy in copies if not copy.exists())
    shutil.copy2(path, copy)
    print(f"This run replaces {path}, so yours is kept as {copy.name}.", file=sys.stderr)
