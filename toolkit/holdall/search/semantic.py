"""Local embeddings, fused with the scores of words."""

import os
import sqlite3
from functools import cache
from typing import Any

from holdall.errors import HoldallError, needs_extra
from holdall.messages import sendable
from holdall.search.cache import cache_folder
from holdall.search.filters import Filter
from holdall.search.index import is_a_name, progress
from holdall.search.matching import MAX_QUERY_CHARACTERS, Scores

with needs_extra("semantic"):
    import numpy as np

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_EMBEDDED_AT_ONCE = 16
_COMPARED_AT_ONCE = 4096
_MEANING_WEIGHT = 0.8
"""What the nearest passage gains, where the best match of words has 1."""


def add_meaning(db: sqlite3.Connection, query: str, only: Filter, scores: Scores, limit: int) -> Scores:
    """The scores of words, with a gain for the `limit` passages that are nearest to the query in meaning."""
    model_name = os.environ.get("HOLDALL_EMBEDDING_MODEL") or DEFAULT_MODEL
    (asked,) = _load(model_name).query_embed(sendable(query[:MAX_QUERY_CHARACTERS]))
    _embed_new_passages(db, model_name, only)
    similarity = _similarities(db, model_name, only, _unit(asked))
    nearest = sorted(similarity, key=similarity.__getitem__, reverse=True)[:limit]
    if not nearest:
        return scores

    best_score = max(scores.values(), default=0) or 1
    combined = {number: score / best_score for number, score in scores.items()}
    lowest = similarity[nearest[-1]]
    spread = similarity[nearest[0]] - lowest or 1
    for number in nearest:
        nearness = (similarity[number] - lowest) / spread
        combined[number] = combined.get(number, 0) + _MEANING_WEIGHT * nearness**2
    return combined


def _similarities(db: sqlite3.Connection, model_name: str, only: Filter, asked: Any) -> Scores:
    select, values = only.select()
    rows = db.execute(f"SELECT id, vector FROM vectors WHERE model = ? AND id IN ({select})", [model_name, *values])
    similarity: Scores = {}
    while batch := rows.fetchmany(_COMPARED_AT_ONCE):
        numbers, vectors = zip(*batch, strict=True)
        matrix = np.frombuffer(b"".join(vectors), np.int8).reshape(len(numbers), -1)
        products = matrix.astype(np.float32) @ asked
        similarity.update(zip(numbers, products.tolist(), strict=True))
    return similarity


def _embed_new_passages(db: sqlite3.Connection, model_name: str, only: Filter) -> None:
    select, values = only.select()
    is_new = "NOT EXISTS (SELECT 1 FROM vectors v WHERE v.id = p.id AND model = ?)"
    # Texts of like lengths need the least padding.
    rows = db.execute(f"{select} AND {is_new} ORDER BY length(p.text)", [*values, model_name])
    missing = [number for (number,) in rows]

    starts = range(0, len(missing), _EMBEDDED_AT_ONCE)
    for start in progress(starts, len(starts), "Embedding"):
        batch = missing[start : start + _EMBEDDED_AT_ONCE]
        vectors = _load(model_name).passage_embed([_text_to_embed(db, number) for number in batch])
        for number, vector in zip(batch, vectors, strict=True):
            packed = np.round(_unit(vector) * 127).astype(np.int8).tobytes()
            db.execute("INSERT INTO vectors VALUES (?, ?, ?)", [number, model_name, packed])
        db.commit()


def _text_to_embed(db: sqlite3.Connection, number: int) -> str:
    speaker, text = db.execute("SELECT speaker, text FROM passages WHERE id = ?", [number]).fetchone()
    if is_a_name(speaker):
        return f"{speaker}: {text}"
    return str(text)


def _unit(vector: Any) -> Any:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


@cache
def _load(name: str) -> Any:
    """One of fastembed's models, or any hub repository or folder with onnx/model.onnx and mean pooling."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needs_extra("semantic"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

    folder = os.path.expanduser(name)
    local = {"specific_model_path": folder} if os.path.isdir(folder) else {}
    try:
        if name.lower() not in (known["model"].lower() for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
        return TextEmbedding(name, cache_dir=str(cache_folder() / "models"), **local)  # type: ignore[arg-type]
    except Exception as error:  # the hub client, the tokenizer and ONNX Runtime share no base class
        raise HoldallError(
            f"The embedding model {name} did not load: {error} Name another, or a folder, in HOLDALL_EMBEDDING_MODEL."
        ) from error
